import pickle

from cerlab.core.notes import Count, Note, summed


def dropped(count, fluent="f"):
    return Note("dropped", f"{fluent} ignored ", Count(count, "initiation"), ".", place=fluent)


def test_a_note_is_text_that_keeps_its_data_in_another_process():
    note = pickle.loads(pickle.dumps(dropped(1200)))
    assert (note, note.code, note.count, note.place) == ("f ignored 1,200 initiations.", "dropped", 1200, "f")


def test_counts_add_up_and_other_numbers_do_not():
    unused = Note("unused", "2024.pl, line 3: no rule uses g.")
    notes = summed([unused, dropped(1), dropped(1, "g"), unused, dropped(2)])
    assert notes == [unused, "f ignored 3 initiations.", "g ignored 1 initiation."]
