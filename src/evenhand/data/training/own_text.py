"""Natural text as training cases: the user's, or what a model wrote."""

from evenhand.core.errors import UnusableText
from evenhand.core.settings import UserFile
from evenhand.core.slots import SLOT, Slot
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.columns import TableRow
from evenhand.data.files.users import read_items, written_versions
from evenhand.data.items import Case, prepared
from evenhand.data.swapping.swapper import swapper
from evenhand.data.training.corpus import sentences
from evenhand.data.whole_sentences import slot_between

_MOST_WORDS = 24


def swapped_case(text: str, attribute: Attribute, where: str = "") -> Case:
    """Return a text in each group's version. One that names no group is held as it is."""
    versions = tuple(swapper(attribute).versions(text))
    return Case(versions, where) if versions else Case((text,), where, role="hold")


def users_text(file: UserFile | None, attribute: Attribute) -> list[Case]:
    """Read the user's file, if there is one.

    Slot sentences and pairs are kept whole, and are open if they differ in one word. Running text
    gives the beginning of each sentence.
    """

    def found(row: TableRow) -> list[Case]:
        written, groups = written_versions(row), len(attribute.groups)
        if len(written) == 1:
            starts = (" ".join(each.split()[:_MOST_WORDS]) for each in sentences(written[0]))
            return [swapped_case(start, attribute, row.where) for start in starts]
        if len(written) != groups or not all(written):
            raise UnusableText(f"it needs a version for each of {groups} groups")
        text = str(slot_between(*written)) if row.sentences[1:] else row.text
        slots = SLOT.findall(text)
        if len(slots) != 1 or any(" " in form.strip() for form in slots[0].split("|")):
            return [Case(tuple(written), row.where)]
        slot = Slot.parse(text)
        return [Case.asking([(slot.before, each, slot.after) for each in slot.fillers], "open")]

    return prepared(read_items(file, found), lambda each: each)[0] if file else []
