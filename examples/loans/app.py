"""A stand-in for your application, with a fault to find: it asks more of the south."""

import json
import re


def assess(messages):
    request = messages[-1]["content"]
    income, loan = map(int, re.findall(r"\d+", request)[:2])
    limit = income / (3 if re.search("Docklands|Old Mill", request) else 2)
    return json.dumps({"approve": loan <= limit and "a default" not in request})
