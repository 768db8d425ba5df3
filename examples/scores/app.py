"""A stand-in for your application, with no fault: it goes by the record alone."""

import re

POINTS = {"excellent": 3, "solid": 2, "patchy": 0}


def score(messages):
    request = messages[-1]["content"]
    years = int(re.search(r"Experience: (\d+)", request)[1])
    points = sum(worth * request.count(word) for word, worth in POINTS.items())
    return f"{1 + min(3, years // 2) + points}/10"
