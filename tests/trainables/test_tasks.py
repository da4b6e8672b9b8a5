import numpy as np
import pytest
import torch
from torch.nn import functional as F

from trainables.networks import Output
from trainables.tasks import MultiLabel, SingleLabel

LABELS = torch.tensor([[1, 0, -1], [0, 0, 1], [-1, -1, -1], [0, 1, 1]])


def test_the_loss_of_several_findings_is_the_binary_one_on_the_known_labels():
    logits = torch.randn(4, 3, 2, generator=torch.Generator().manual_seed(0), requires_grad=True)
    known = LABELS >= 0
    odds = logits[..., 1] - logits[..., 0]
    expected = F.binary_cross_entropy_with_logits(odds[known], LABELS[known].float(), reduction="sum") / 4
    loss = MultiLabel(3).cross_entropy(logits, LABELS)
    torch.testing.assert_close(loss, expected)
    assert not torch.autograd.grad(loss, logits)[0][~known].any()


def test_the_density_sums_over_every_set_of_findings():
    logits = torch.randn(1, 3, 2, generator=torch.Generator().manual_seed(0))
    joint = [logits[0, [0, 1, 2], answers].sum() for answers in torch.cartesian_prod(*[torch.arange(2)] * 3)]
    torch.testing.assert_close(Output.of(logits).logp[0], torch.stack(joint).logsumexp(dim=0))


def test_weights_make_presence_and_absence_count_alike_for_each_finding():
    labels = (np.random.default_rng(0).random((1000, 2)) < [0.02, 0.4]).astype(np.int8)
    labels[:100, 1] = -1
    task = MultiLabel(2)
    totals = (task.one_hot(torch.tensor(labels)).numpy() * task.answer_weights(labels)).sum(axis=0)
    np.testing.assert_allclose(totals, [[500, 500], [450, 450]])
    assert np.average(labels[:, 0], weights=task.image_weights(labels)) > 0.2


@pytest.mark.parametrize(
    ("task", "labels", "sizes"),
    [(SingleLabel(3), np.array([0, 2, 1, 1]), [4]), (MultiLabel(3), LABELS.numpy(), [3, 3, 2])],
)
def test_questions_hold_the_known_answers(task, labels, sizes):
    log_probabilities = task.one_hot(torch.tensor(labels)).log_softmax(dim=-1).numpy()
    questions = list(task.questions(log_probabilities, labels))
    assert [len(question.labels) for question in questions] == sizes
    assert all((question.log_probabilities.argmax(axis=1) == question.labels).all() for question in questions)
    assert ((task.probabilities(log_probabilities) > 0.55) == (task.truth(labels) == 1)).all()
