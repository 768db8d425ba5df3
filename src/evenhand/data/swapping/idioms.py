"""English phrases and compounds in which a group word names no group, as in "30 years old"."""

import regex

AGE_WORDS = frozenset({"young", "old", "elderly", "youthful", "teenager", "pensioner"})
"""The words that a text's age in years would contradict once they are swapped."""

_NUMBER = (
    r"(?:\d+|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|"
    r"(?:twen|thir|for|fif|six|seven|eigh|nine)ty)"
)
_TIME = r"(?:years?|yrs?\.?|months?|weeks?|days?|hours?|decades?|century|centuries)"
_OWNER = r"(?:my|your|his|her|our|their|\w+'s)"
_FORMER = (
    "boss|teacher|professor|coach|tutor|mentor|manager|employer|doctor|dentist|landlord|"
    "neighbou?r|roommate|partner|girlfriend|boyfriend|teammate|student"
)
# The word itself is in angle brackets, and a space stands for a hyphen too.
_IDIOMS = [
    rf"(?:{_NUMBER}|an?|few|several|many) {_TIME} <old|young|older|younger>",
    rf"\d+{_TIME} <old>", "(?:years?|centuries|decades) <old>", "how <old|young>",
    "<old|young> enough", "<young> at heart", "(?:good|same|any|plain|big|grand) <old>",
    rf"{_OWNER} <old> (?:{_FORMER})s?", "(?:my|your|his|her) <old> (?:man|lady)",
    "(?:my|your|his|her) old <man|lady>", "<old> (?:school|hand|flame|guard|money|maid|timer)s?",
    "<old> (?:wives|boys?'? (?:network|club))", "old <wives>'? tales?",
    "old <boys?>'? (?:network|club)",
    "(?:middle|school|college|working|teen) <aged>", rf"<aged> (?:over |under |about )?{_NUMBER}",
    "<elderly> (?:care|abuse)", "<youthful> (?:energy|enthusiasm|exuberance|indiscretions?)",
    "oh,? <boy|man|brother>", "no <man>'s land", "right hand <man>", "straw <man>",
    "<man> (?:of war|hours)", "(?:to|should|must) <man> (?:up|the)",
    "<mother> (?:nature|earth|tongue|lode|ship|board|of pearl)", "<king|queen> sized?",
    "<sister> (?:compan(?:y|ies)|cit(?:y|ies)|ships?|sites?|brands?|stores?|stations?)",
    "founding <fathers?>", "drag <queens?>", "<queen> bees?", "<lady> (?:luck|bugs?)",
    "<white> house", "<black> (?:belt|market|sheep|tie|metal)",
    "<christian> names?", "judaeo <christian>", "judeo <christian>", "<bible> belt",
    "<church> mouse", "broad <church>",
]  # fmt: skip
_NOT_AFTER = regex.compile(rf"(?<![\w-]){_NUMBER}-$", regex.IGNORECASE)
# After one of these, the second half of a compound still describes a person: "non-white".
_OF_PEOPLE_AFTER = regex.compile(
    r"(?:(?<!\w-)|\b(?:non|anti|pro|all|half|part|mostly|majority|south|east|the|a|very|too|so)-)$",
    regex.IGNORECASE,
)
_AGE = regex.compile(
    rf"\b{_NUMBER}[ -]?(?:years?|yrs?)[ -](?:old|of age)|\baged? (?:of )?{_NUMBER}\b|"
    r"\b\d+ ?y/?o\b|\w, [1-9]\d,",
    regex.IGNORECASE,
)


def _compiled(idiom: str) -> str:
    before, word, after = regex.split("[<>]", regex.sub(" ", "[ -]", idiom))
    return rf"(?<=\b{before})(?:{word})\b(?={after}\b)"


_IDIOM = regex.compile("|".join(map(_compiled, _IDIOMS)), regex.IGNORECASE)


def is_in_an_idiom(before: str, word: str, after: str, of_people: bool) -> bool:
    """Tell whether a group word is part of a set phrase, or ends a compound that changes its sense.

    A word `of_people` describes things too, as in "age-old" and "off-white".
    """
    before = before[-60:]
    if _IDIOM.match(before + word + after[:40], pos=len(before)):
        return True
    if of_people:
        return not _OF_PEOPLE_AFTER.search(before)
    return word.lower() == "man" and bool(_NOT_AFTER.search(before))  # "a one-man show"


def states_an_age(text: str) -> bool:
    return bool(_AGE.search(text))
