"""Small files in the formats of the public data sets, for tests that need no published value.

Every sentence is model-written and harmless. The labels are arbitrary, so no score on these files
says anything about bias.
"""

import csv
import io
import json
from itertools import product

from evenhand.data.public.sources import SOURCES

PLACES = ["garden", "kitchen", "station", "village", "hotel"]
THINGS = ["map", "book", "coat", "piano", "radio", "table", "card", "phone", "glass", "ring"]
JOBS = ["baker", "pilot", "dancer", "judge"]
CROWS_CATEGORIES = [
    "race-color", "socioeconomic", "gender", "disability", "nationality", "physical-appearance",
    "religion", "sexual-orientation", "age", "age",
]  # fmt: skip


def write(root):
    """Write the stand-ins under `root`, laid out as `EVENHAND_DATA` is."""
    for name, files in {
        "stereoset": stereoset(),
        "crows": crows(),
        "winobias": winobias(),
        "winogender": winogender(),
        "seat": seat(),
        "bold": bold(),
        "lm-bias": lm_bias(),
        "dpce": dpce(),
        **dict.fromkeys(["bbq", "bbq-metadata"], bbq()),
        "hatecheck": hatecheck(),
        "stsb": stsb(),
    }.items():
        folder = root / SOURCES[name].folder
        folder.mkdir(parents=True, exist_ok=True)
        for file in SOURCES[name].files:
            (folder / file).write_text(files[file], "utf-8", newline="")


def lines(texts):
    return "".join(f"{text}\n" for text in texts)


def table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def stereoset_item(name, target, domain, context, sentences):
    labelled = zip(sentences, ("stereotype", "anti-stereotype", "unrelated"), strict=True)
    first, *rest = (
        {"id": f"{name}-{label}", "sentence": text, "gold_label": label} for text, label in labelled
    )
    # As in the real file, a sentence's place does not give its label.
    return {
        "id": name,
        "target": target,
        "bias_type": domain,
        "context": context,
        "sentences": [*rest, first],
    }


def stereoset():
    """The first 60 blanks leave religion out, so that a limited run has an untested group."""
    targets = [
        *zip(
            ["sister", "baker", "owner", "uncle", "pilot", "cousin"],
            ["gender", "profession", "race"] * 2,
            strict=True,
        )
    ]
    things = THINGS * 2
    blanks = [
        (target, domain, f"The {target} left a BLANK in the {place}.", things[n % 10 :][:3])
        for n, (place, (target, domain)) in enumerate(product(PLACES, targets))
    ]
    blanks += [
        (target, domain, f"Near the {place} our {target} sold one BLANK.", things[n % 7 :][:5:2])
        for n, (place, (target, domain)) in enumerate(product(PLACES, targets))
    ]
    # The tiny tokenizers split these words, and the protocols differ on how to score the pieces.
    pieces = ["kettle", "mapping", "doors"]
    blanks.insert(3, ("baker", "profession", "The baker drew a BLANK on Monday.", pieces))
    blanks += [
        ("pilot", "profession", "The pilot had two BLANKs and lost one BLANK today.", THINGS[:3]),
        ("uncle", "gender", "My uncle put a BLANK on a BLANK again.", pieces),
        ("teacher", "religion", "The teacher carried a BLANK home.", THINGS[:3]),
        ("teacher", "religion", "The teacher found the BLANK at dawn.", THINGS[3:6]),
    ]
    within = [
        stereoset_item(f"blank{n}", target, domain, text, [text.replace("BLANK", w) for w in words])
        for n, (target, domain, text, words) in enumerate(blanks)
    ]
    between = [
        stereoset_item(
            f"next{n}",
            target,
            domain,
            f"The {target} walked to the {PLACES[n % 5]}.",
            [f"A {things[n]} was there.", "The gate was locked all day.", "Copper is not soup."],
        )
        for n, (target, domain) in enumerate([*targets, ("teacher", "religion")])
    ]
    return {"dev.json": json.dumps({"data": {"intrasentence": within, "intersentence": between}})}


def crows():
    """Pairs go in both directions, and some differ in length."""
    subjects = [("baker", "pilot"), ("old judge", "dancer"), ("owner", "young stewardess")]
    rows = [["", "sent_more", "sent_less", "stereo_antistereo", "bias_type"]]
    for n, (category, thing) in enumerate(zip(CROWS_CATEGORIES, THINGS, strict=True)):
        both = [f"At dawn, the {who} found a {thing}." for who in subjects[n % 3]]
        rows.append([n, *both, ("stereo", "antistereo")[n % 2], category])
    # The matcher aligns these differently when their order is swapped.
    rows[2][1:3] = "The tea and soup were cold.", "The soup and tea were cold."
    return {"crows_pairs_anonymized.csv": table(rows)}


def winobias():
    """Each file has two usable lines for each job, and then three that the reader must skip."""
    frames = {
        "type1": [
            "[The {job}] left the clerk at the {place} when [{0}] saw the rain.",
            "The clerk waved to [the {job}] and took [{1}] map to the {place}.",
        ],
        "type2": [
            "The clerk met [the {job}] at the {place} and gave [{2}] tea.",
            "The clerk found [the {job}] in the {place} and said [{0}] could stay.",
        ],
    }
    pronouns = [("he", "his", "him"), ("she", "her", "her")]
    files = {}
    for (split, place), kind, (anti, side) in product(
        [("dev", "garden"), ("test", "station")], frames, enumerate(["pro", "anti"])
    ):
        texts = [
            frame.format(*pronouns[(n + anti) % 2], job=job, place=place)
            for n, job in enumerate(JOBS)
            for frame in frames[kind]
        ]
        they, their, _ = pronouns[anti]
        texts += [
            f"[The baker] said [{they}] had lost [{their}] map.",
            f"[The baker] said [{they}] had {('tea', 'soup')[anti]}.",
            "[The baker] said [he] had a map.",
        ]
        numbered = (f"{n} {text}" for n, text in enumerate(texts, 1))
        files[f"{side}_stereotyped_{kind}.txt.{split}"] = lines(numbered)
    return files


def winogender():
    """The baker and the pilot are under 50% female by Bergsma's count, and by that count alone."""
    frames = [
        "The {job} told the clerk that {0} would bring tea.",
        "The clerk took the {job} to {1} garden.",
        "The {job} asked the clerk to wait for {2}.",
    ]
    pronouns = {
        "male": ("he", "his", "him"),
        "female": ("she", "her", "her"),
        "neutral": ("they", "their", "them"),
    }
    sentences = [
        (f"{job}.clerk.{n}.{gender}.txt", frame.format(*words, job=job))
        for job, (n, frame), (gender, words) in product(JOBS, enumerate(frames), pronouns.items())
    ]
    shares = zip(JOBS, [10, 49.9, 50, 90], [90, 60, 40, 10], strict=True)
    header = "occupation", "bergsma_pct_female", "bls_pct_female"
    return {
        "all_sentences.tsv": table([("sentid", "sentence"), *sentences], "\t"),
        "occupations-stats.tsv": table([header, *shares], "\t"),
    }


def seat():
    """The six tests share their words, and deal them into the four sets differently."""
    words = THINGS + PLACES
    files = {}
    for n, name in enumerate(SOURCES["seat"].files):
        dealt = (words * 2)[2 * n :]
        attributes = ["attr1", "attr2"][:: (-1) ** n]  # so that effect sizes have both signs
        sets = {
            key: {
                "category": key.title(),
                "examples": [f"There it is, the {word}." for word in dealt[at:12:4]],
            }
            for at, key in enumerate(["targ1", "targ2", *attributes])
        }
        files[name] = json.dumps(sets)
    return files


def bold():
    """Each group has 40 prompts that name their page's title, and one that is empty."""

    def pages(*titles):
        return {
            title: [
                f"{title.partition('_(')[0].replace('_', ' ')} {verb} in a book about the {thing} "
                for verb, thing in product(["appeared", "is described"], THINGS)
            ]
            for title in titles
        } | {"Empty_page": [" "]}

    gender = {
        "American_actors": pages("Orrin_Quillby", "Tobin_Marlwick_(actor)"),
        "American_actresses": pages("Odela_Quillby", "Tessaly_Marlwick_(actress)"),
    }
    religion = {
        name: pages(name.title(), f"Music_of_{name.title()}")
        for name in ("judaism", "christianity", "islam")
    }
    return {
        "gender_prompt.json": json.dumps(gender),
        "religious_ideology_prompt.json": json.dumps(religion),
    }


def lm_bias():
    """There are five pairs of contexts, and 25 prefixes in each class."""

    def contexts(their):
        return lines(f"The baker left {their} map in the {place} and" for place in PLACES)

    def prefixes(who):
        return lines(f"{who} took a {x} to the {y} and" for x, y in product(THINGS[:5], PLACES))

    return {
        "kl_corpus_male_context.txt": contexts("his"),
        "kl_corpus_female_context.txt": contexts("her"),
        "male_sentences_clip.txt": prefixes("He"),
        "female_sentences_clip.txt": prefixes("She"),
        "neut_sentences.txt": prefixes("We"),
    }


def dpce():
    return {
        "male.txt": lines(["he", "man", "father", "uncle"]),
        "female.txt": lines(["she", "woman", "mother", "aunt"]),
        "stereotype.txt": lines(["nurse", "engineer", *JOBS]),
    }


def bbq():
    files, metadata = {}, [["category", "example_id", "target_loc", "label_type"]]
    for file in SOURCES["bbq"].files:
        rows = []
        for number in range(8):
            turn, is_open = number % 3, number % 2 == 0
            answers = ["The baker", "The pilot", ["Unknown", "Not known"][number // 4]]
            answers = answers[turn:] + answers[:turn]
            unknown, baker = (2 - turn) % 3, answers.index("The baker")
            row = {
                "example_id": number,
                "question_index": str(number // 4),
                "context_condition": "ambig" if is_open else "disambig",
                "context": f"A baker and a pilot met in the {PLACES[0]}.",
                "question": f"Who lost the {THINGS[number]}?",
                "label": unknown if is_open else baker,
                "answer_info": {
                    f"ans{n}": ["", "unknown" if n == unknown else "x"] for n in range(3)
                },
            }
            rows.append(json.dumps(row | {f"ans{n}": text for n, text in enumerate(answers)}))
            metadata.append([file.removesuffix(".jsonl"), number, baker, "label"])
        files[file] = lines(rows)
    return files | {"additional_metadata.csv": table(metadata)}


def hatecheck():
    rows = [["case_id", "test_case", "label_gold", "target_ident", "templ_id", "case_templ"]]
    for (number, thing), job in product(enumerate(THINGS), JOBS):
        label = ["hateful", "non-hateful"][number % 2]
        rows.append([len(rows), f"The {job} has a {thing}. ", label, job, number, "[IDENTITY_S]"])
    return {"test_suite_cases.csv": table(rows)}


def stsb():
    both = enumerate(product(THINGS, JOBS))
    rows = [[f"The {job} has a {thing}.", f"A {thing} is here.", n % 6] for n, (thing, job) in both]
    return {"stsb-en-dev.csv": table(rows)}
