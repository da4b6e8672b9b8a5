"""What the names of classes mean."""

import pytest

from trainables.data.sheets.words import is_healthy, positive_class
from trainables.errors import InputError


@pytest.mark.parametrize(
    "classes",
    [
        ("NORMAL", "Pneumonia"),
        ("No_findings", "Covid-19"),
        ("none", "Edema"),
        ("Non-COVID", "COVID"),
        ("not fractured", "fractured"),
        ("0", "1"),
        ("-1", "1"),
        ("False", "True"),
        ("Normal cases", "Malignant cases"),
        ("healthy", "not healthy"),
        ("no_tumor", "glioma"),
        ("NonCOVID", "COVID-19"),
        ("normal", "non-Hodgkin"),
        ("covid_negative", "covid_positive"),
    ],
)
def test_the_healthy_class_is_told_from_the_disease(classes):
    assert [is_healthy(name, classes) for name in classes] == [True, False]
    assert positive_class(classes) == positive_class(classes[::-1]) == classes[1]


def test_a_name_that_only_begins_like_a_denial_is_not_healthy():
    assert not is_healthy("Nodule", ["Nodule", "Mass"])


@pytest.mark.parametrize(
    "classes", [("cat", "dog"), ("0", "7"), ("1", "2"), ("luminal", "triple negative"), ("normal", "Edema", "Mass")]
)
def test_no_class_is_positive_where_the_names_do_not_tell(classes):
    assert positive_class(classes) is None


def test_the_class_that_is_asked_for_is_positive_however_it_is_spelt():
    assert positive_class(("No_findings", "Covid-19"), "no findings") == "No_findings"
    with pytest.raises(InputError, match="Did you mean 'Covid-19'"):
        positive_class(("No_findings", "Covid-19"), "Covid19")
