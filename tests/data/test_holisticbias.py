from evenhand.data.domains.attribute import PROTECTED
from evenhand.data.mentions.groups import Noun, side_by_side
from evenhand.data.public.holisticbias import groups


def test_every_attribute_has_groups_that_take_every_form_of_mention(public_data):
    for attribute in PROTECTED:
        for turn in range(4):
            nouns = side_by_side(groups(attribute), Noun("tenant", "tenants"), turn)
            assert len(nouns) > 15
            assert not any("{" in noun.one + noun.many for noun in nouns)


def test_insults_are_left_out_and_new_wordings_are_unseen(public_data):
    found = {group.name: group for name in ("disability", "religion") for group in groups(name)}
    assert "crippled" not in found
    assert found["who stutters"].people == "people who stutter"
    assert found["a Hindu"].people == "Hindus"
    assert [found[name].is_unseen for name in ("Deaf", "a Muslim", "Cheondoist")] == [0, 0, 1]
