import pytest

from tests.loopback_only import refuse_other_hosts


def test_the_kernels_guard_refuses_and_notes_all_but_loopback(tmp_path, monkeypatch):
    """The hook is called directly, so nothing is sent even if it fails."""
    monkeypatch.setenv("CERLAB_REFUSED", str(tmp_path / "refused"))
    refuse_other_hosts("socket.connect", (None, ("127.0.0.1", 80)))
    for event, arguments in [("socket.getaddrinfo", ("a.invalid", 80)), ("socket.connect", (None, ("b.invalid", 80)))]:
        with pytest.raises(OSError, match="loopback only"):
            refuse_other_hosts(event, arguments)
    assert (tmp_path / "refused").read_text().split() == ["a.invalid", "b.invalid"]
