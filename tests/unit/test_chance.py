from krkn_plugins.model.chance import stream


def test_a_name_draws_the_same_however_its_accent_is_stored():
    composed, decomposed, other = (stream(1, name).random() for name in ("caf\u00e9", "cafe\u0301", "cafe"))

    assert composed == decomposed != other
