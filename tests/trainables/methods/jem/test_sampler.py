import numpy as np
import pytest
import torch

from tests.samples import digits
from trainables.data.batches import scaled
from trainables.methods.jem.replay import ReplayBuffer
from trainables.methods.jem.sampler import Sampler
from trainables.methods.jem.starts import GaussianStart
from trainables.settings import Jem, Sgld

CPU = torch.device("cpu")


def sampler(chains=8, clamp=False, **settings):
    torch.manual_seed(0)
    return Sampler(2 * torch.rand(chains, 1, 8, 8) - 1, Sgld(clamp=clamp, **{"step_size": 1.0} | settings), {})


@pytest.mark.parametrize(("step_size", "noise"), [(0.05, 0.1), (0.3, 0.02)])
def test_on_a_gaussian_energy_it_reaches_the_known_mean_and_variance(step_size, noise):
    mean, spread = 2.0, 0.5
    chains = sampler(512, step_size=step_size, noise=noise)
    for _ in range(100):
        chains.move(lambda x: -((x - mean) ** 2).sum(dim=(1, 2, 3)) / (2 * spread**2))
    assert float(chains.chains.mean()) == pytest.approx(mean, abs=0.005)
    assert float(chains.chains.var()) == pytest.approx(noise**2 / (1 - (1 - step_size / spread**2) ** 2), rel=0.03)


def test_clamping_bounds_the_samples_and_clipping_the_step():
    clamped, clipped = sampler(clamp=True), sampler(clip=0.1, step_size=2.0, noise=0.0)
    before = clipped.chains.clone()
    for one in (clamped, clipped):
        one.move(lambda x: 50 * x.sum(dim=(1, 2, 3)))
    assert (clamped.chains == 1).all()
    torch.testing.assert_close(clipped.chains, before + 0.2)


def test_chains_come_from_distinct_slots_and_go_back_to_them():
    torch.manual_seed(0)
    replay = ReplayBuffer(Sgld(buffer=1000, fresh=0.25), 400, lambda count: torch.rand(count, 1, 8, 8))
    replay.images.fill_(7)
    chains = replay.draw()
    assert (chains[:, 0, 0, 0] != 7).float().mean() == pytest.approx(0.25, abs=0.06)
    replay.put_back(chains.fill_(3))
    assert (replay.images[:, 0, 0, 0] == 3).sum() == 400


def test_gaussian_starts_have_the_datas_mean_and_correlations():
    torch.manual_seed(0)
    train = digits().train
    start = GaussianStart(Jem(), train.shape, CPU)
    start.learn(train, digits().task)
    data, starts = scaled(train.take(slice(None)), CPU).flatten(1), start(4000).flatten(1)
    assert (data.mean(0) - starts.mean(0)).abs().mean() < 0.08  # clamping to [-1, 1] moves it a little
    assert np.corrcoef(data.T.cov().flatten(), starts.T.cov().flatten())[0, 1] > 0.95
