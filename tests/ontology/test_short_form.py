"""Event classes whose rules are in the short form."""

import pytest

from cerlab import CerlabError, CerlabWarning
from cerlab.ontology import Mapping
from tests.ontology.builders import minute, read, table, threshold

PLANT = ":influent a ww:Inlet . :outlet a ww:Filter . ww:turbidity a sosa:ObservableProperty .\n" + threshold(
    ":Big", "ww:flow", "minExclusive", 5
)
FLOW = [1, 9, 1, 9, 9, 9, 9, 4, 1, 1]


def plant(folder, rule):
    return read(folder, f'{PLANT} :Surge a owl:Class ; ww:rules """{rule}""" .')


def episodes(ontology, flow, barrier="influent"):
    found = ontology.episodes(Mapping(table(flow=flow), {"flow": "flow"}, barrier=barrier))
    return found.filter(kind="Surge").select("start", "detected", "end").rows()


def test_a_class_of_readings_and_one_of_barriers(tmp_path):
    ontology = plant(tmp_path, "threshold(hold, 3m). surge when big and inlet for hold until not big for 2m.")
    assert episodes(ontology, FLOW) == [(minute(3), minute(6), minute(7))]
    assert episodes(ontology.with_params(hold="5m"), FLOW) == episodes(ontology, FLOW, "outlet") == []


def test_no_reading_is_not_outside_the_class(tmp_path):
    ((start, _, end), _) = episodes(plant(tmp_path, "surge when not big."), [1, 1, 1, *[None] * 9, 1, 1])
    assert (start, end) == (minute(0), minute(7))


def test_a_property_is_a_signal_in_batch_and_in_a_watch(tmp_path):
    ontology = plant(tmp_path, "surge when flow > 2 * min(flow, 1h) + 3 for 3m until flow < 2.")
    assert episodes(ontology, FLOW) == [(minute(3), minute(6), minute(8))]
    watch = ontology.watch("SELECT ?s { ?s a :Surge }", Mapping(table(flow=FLOW), {"flow": "flow"}, barrier="influent"))
    assert [(alert.start, alert.detected) for alert in watch.replay("1m")] == [(minute(3), minute(6))]


def test_mistakes(tmp_path):
    with pytest.raises(CerlabError, match="Did you mean 'flow'"):
        episodes(plant(tmp_path, "surge when flwo > 5."), FLOW)
    with pytest.raises(CerlabError, match=r"the rules of Surge, line 1.*full stop"):
        episodes(plant(tmp_path, "surge when flow > 5"), FLOW)
    with pytest.warns(CerlabWarning, match="No reading tells of turbidity.*Surge"):
        episodes(plant(tmp_path, "surge when turbidity > 5."), FLOW)
