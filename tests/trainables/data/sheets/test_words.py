"""What the names of classes mean."""

import pytest

from trainables.data.sheets.words import is_healthy


@pytest.mark.parametrize(
    "classes",
    [
        ("NORMAL", "Pneumonia"),
        ("No_findings", "Covid-19"),
        ("none", "Edema"),
        ("Non-COVID", "COVID"),
        ("not fractured", "fractured"),
    ],
)
def test_the_healthy_class_is_told_from_the_disease(classes):
    assert [is_healthy(name, classes) for name in classes] == [True, False]


def test_a_name_that_only_begins_like_a_denial_is_not_healthy():
    assert not is_healthy("Nodule", ["Nodule", "Mass"])
