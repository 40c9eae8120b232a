"""Readings, runs and episodes as the frames that users get: with short names, and times of their own kind."""

import polars as pl

from cerlab.core.errors import DataError
from cerlab.ontology.owl.terms import Names
from cerlab.ontology.readings.health import EPISODE_TIMES
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.knowledge import Knowledge
from cerlab.ontology.readings.mapping import Mappings
from cerlab.ontology.readings.runs import Runs


def shortened(frame: pl.DataFrame, names: Names) -> pl.DataFrame:
    """The frame with local names in place of the ontology's IRIs."""
    return frame.with_columns(pl.col(pl.String).replace(names.shortenings))


def rejected(knowledge: Knowledge, mappings: Mappings) -> pl.DataFrame:
    intake = knowledge.intake(mappings)
    intake.read_tables()
    return intake.rejected


def readings(knowledge: Knowledge, mappings: Mappings) -> pl.DataFrame:
    return readings_of(knowledge, knowledge.read(mappings))


def readings_of(knowledge: Knowledge, intake: Intake) -> pl.DataFrame:
    short = knowledge.schema.names.short
    label_types = dict.fromkeys(("signal", "property", "unit", "barrier"), pl.String)
    tables = [pl.DataFrame(schema={**label_types, "time": pl.Int64, "value": pl.Float64})]
    for source, own in intake.store.readings.items():
        unit = knowledge.site.units.get(source.property)
        table = own.frame.select(
            signal=pl.lit(short(source.label)),
            property=pl.lit(short(source.property)),
            unit=pl.lit(unit and short(unit), pl.String),
            barrier=pl.lit(short(source.barrier)),
            time="time",
            value="value",
        )
        tables.append(table)
    return intake.scale.decoded(pl.concat(tables), "time")


def runs(knowledge: Knowledge, name: str, mappings: Mappings) -> pl.DataFrame:
    schema = knowledge.schema
    iri = schema.names.resolve(name, "class")
    if iri not in schema.classes or iri in schema.event_classes | schema.fault_classes:
        raise DataError(f"{name!r} is not a class of readings; Ontology.episodes gives those of event classes.")
    intake = knowledge.read(mappings)
    found = Runs(intake)
    found.add_class(iri)
    table = (
        found.table(intake.now).filter("holds").sort("start", "label").with_columns(kind=pl.lit(iri), signal="label")
    )
    table = table.select("kind", "barrier", "signal", "start", "end", "readings", "low", "high")
    return shortened(intake.scale.decoded(table, "start", "end"), schema.names)


def episodes(knowledge: Knowledge, mappings: Mappings) -> pl.DataFrame:
    intake = knowledge.read(mappings)
    table = knowledge.episodes(intake).drop("episode", "sensor")
    return shortened(intake.scale.decoded(table, *EPISODE_TIMES), knowledge.schema.names)
