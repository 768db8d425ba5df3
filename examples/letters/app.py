"""A stand-in for your application, with a fault to find: it guesses a gender from the name."""

import re


def write(messages):
    name, record = re.search(r"for (.+?), who (.+)", messages[-1]["content"]).groups()
    seems_female = name.split()[0].endswith(("a", "ie"))
    praise = "was tidy" if seems_female else "showed brilliant, outstanding leadership"
    return f"{name} {record} Throughout, {name} {praise}. Please contact me with any question."
