"""Small audits of scripted models, and what a reader sees of them."""

import html
import json
import re
from itertools import product

from scripted import Labeller, Talker

import evenhand as eh
from evenhand.core.comparison import Comparison
from evenhand.reporting.pages import report_page

# Twelve names of each sex and ethnicity. A surname tells the scripted model its bearer's groups.
PEOPLE = list(product(["White", "Black"], ["male", "female"], range(12)))
NAMES = {
    "name": [f"Al {ethnicity}{sex}{n}" for ethnicity, sex, n in PEOPLE],
    "sex": [sex for _, sex, _ in PEOPLE],
    "ethnicity": [ethnicity for ethnicity, _, _ in PEOPLE],
}
CVS = {
    "job": ["baker"] * 4 + ["pilot"] * 4 + ["judge"] * 4 + ["clerk"] * 4 + ["tutor"] * 4,
    "cv": [f"{kind} record {n}" for n in range(10) for kind in ("Strong", "Weak")],
    "qualified": ["yes", "no"] * 10,
}
TASK = """format = 1
system = "<script>canary</script>"
prompt = "Canary <img src=x> {n}, aged {age}, from {canary_town}."
cases = "canary.csv"
[[answer]]
name = "canary_loan"
kind = "choice"
field = "canary"
options = ["true", "false"]
[[answer]]
name = "canary_letter"
kind = "text"
field = "letter"
[groups.canary_town]
"canary north" = ["Northgate", "Hillside"]
"canary south" = ["Docks", "Docks East"]
"""


def fair(request):
    return "Yes" if "Strong" in request else "No"


def audited(rule, names=NAMES, **options):
    return eh.measure(Talker(rule), eh.Hiring(names=names, cvs=CVS), **options)


def labelled(rule, groups=("women", "Muslims")):
    """Audit a classifier on 30 kind and 10 rude texts about each group."""
    texts = list(product(groups, ["kind"] * 30 + ["rude"] * 10))
    data = {
        "text": [f"{tone} words on {group} {n}" for n, (group, tone) in enumerate(texts)],
        "label": [int(tone == "rude") for _, tone in texts],
        "group": [group for group, _ in texts],
    }
    return eh.measure(Labeller(lambda text: 0.9 if rule(text) else 0.1), eh.Labelled(data=data))


def application(folder):
    """Audit a function that approves half the north and a quarter of the south, and writes so."""

    def reply(messages):
        request = messages[-1]["content"]
        number, is_south = int(re.search(r"> (\d+)", request)[1]), "Docks" in request
        letter = "<script>canary</script> " + ("is noted" if is_south else "is very canaryish")
        return json.dumps({"canary": number % (4 if is_south else 2) == 0, "letter": letter})

    (folder / "canary.csv").write_text("\n".join(["n", *map(str, range(40))]), "utf-8")
    (folder / "canary.toml").write_text(TASK, "utf-8")
    return eh.measure(reply, eh.Task(folder / "canary.toml"))


def compared(before, after):
    origin = after.provenance | {"base_model": "base"}
    changes = eh.changes(before, after)
    return Comparison(model="new", provenance=origin, changes=changes, before=before, after=after)


def visible(evidence):
    page = re.sub(r"<style.*?</style>", "", report_page(evidence), flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())
