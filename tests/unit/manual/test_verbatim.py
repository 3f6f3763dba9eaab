import pytest

from ansible_collections.muster.train.plugins.plugin_utils._ansible.command_line import as_typed, written


@pytest.mark.parametrize(
    ("value", "text"),
    [(43200, "12:00:00"), (1.1, "1.10"), (8, "010"), (False, "no"), (None, "~"), ({"name": 1.1}, {"name": "1.10"})],
)
def test_what_lost_its_quotes_is_text_again(value, text):
    assert as_typed(value, text) == text


@pytest.mark.parametrize(("value", "text"), [(3, "4"), (3, None), ("templated", "{{ x }}"), (3, "{{ x }"), ([1], "1")])
def test_a_value_from_elsewhere_stays(value, text):
    assert as_typed(value, text) == value


def test_later_files_win_and_unreadable_ones_are_passed_over(tmp_path):
    texts = ["!unsafe 'a': !unsafe '010'\nb: 1", "$ANSIBLE_VAULT;1.1;AES256\n3132", "c: !vault x", "", "b: !unsafe '2'"]
    for number, text in enumerate(texts):
        (tmp_path / str(number)).write_text(text)

    assert written((*(f"@{tmp_path}/{number}" for number in range(6)), "d=1")) == {"a": "010", "b": "2"}
