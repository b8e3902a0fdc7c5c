"""PyTorch is imported inside the tests, so that collecting them stays quick."""

import numpy as np
import pytest

from noctule.firmware_bridge.errors import NoctuleError


def fit(checkpoint=None, interrupt_at=None, slope=3.0, validation_slope=3.0, **schedule):
    import torch

    from noctule.export.training import Schedule, train

    def draw(epoch, slope=slope):
        if epoch == interrupt_at:
            raise KeyboardInterrupt
        x = np.random.default_rng(epoch).normal(size=(64, 1)).astype(np.float32)
        return x, slope * x

    def loss(network, x, y):
        return (network(x) - y).square().mean()

    network = torch.nn.Sequential(torch.nn.Dropout(0.01), torch.nn.Linear(1, 1, bias=False))
    torch.nn.init.zeros_(network[1].weight)
    schedule = Schedule(**{"batch_size": 8, "learning_rate": 0.1, "decay_epochs": 3, **schedule})
    figures = train(network, loss, draw, draw(99, validation_slope), schedule, 5, checkpoint)
    return network[1].weight.item(), figures


def test_it_learns_and_stops_when_gains_end():
    weight, figures = fit(patience_epochs=4)
    assert weight == pytest.approx(3, abs=0.03)
    assert 5 < figures["epochs"] < 30


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "checkpoint.pt", interrupt_at=2, epochs=4)
    assert fit(tmp_path / "checkpoint.pt", interrupt_at=1, epochs=4)[0] == fit(epochs=4)[0]


def test_the_best_weights_are_kept_even_if_they_are_the_first():
    weight, figures = fit(validation_slope=-1.0, patience_epochs=2)
    assert (weight, figures["epochs"]) == (0, 2)


def test_a_loss_that_is_no_number_is_an_error():
    with pytest.raises(NoctuleError, match="not a number"):
        fit(validation_slope=np.nan, epochs=1)


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes(b"cut short")
    with pytest.raises(NoctuleError, match=r"checkpoint\.pt is damaged"):
        fit(tmp_path / "checkpoint.pt")


@pytest.mark.parametrize(("count", "sizes"), [(3, [1, 1, 1]), (100, [70, 10, 20])])
def test_each_track_is_in_one_split(count, sizes):
    from noctule.export.training import split_tracks

    splits = split_tracks(count, seed=1)
    assert [len(split) for split in splits] == sizes
    assert sorted(np.concatenate(splits)) == list(range(count))
