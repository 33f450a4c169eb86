from types import SimpleNamespace

from fgnn import console


def test_a_slow_first_step_does_not_set_the_pace(monkeypatch, capsys):
    clock = iter([0, 60, 61, 70])
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with console.progress("run", 31) as advance:
        for epoch in (1, 2, 11):
            advance(epoch, f"epoch {epoch}")
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["run: epoch 1", "run: epoch 11, up to 0:00:20 left"]
