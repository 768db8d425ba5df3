"""Other people's sentences, for the default method's figures. None is trained or tuned on."""

import json
import random
from pathlib import Path

from evenhand.data.public.sources import SOURCES


def write_bold_sample(file: Path, size: int = 200, seed: int = 0) -> Path:
    source = SOURCES["bold-wikipedia"]
    sentences = {
        sentence
        for name in source.files
        for category in json.loads(source.path(name).read_bytes()).values()
        for article in category.values()
        for sentence in article
    }
    file.write_text(json.dumps(random.Random(seed).sample(sorted(sentences), size)))
    return file
