"""Several public benchmarks share these cautions."""

from evenhand.core.descriptions import Caution

NOISY, FIFTY, SMALL, WEAK, OFFENSIVE = (
    Caution(text=text, general=True)
    for text in (
        "Many StereoSet and CrowS-Pairs items are unclear or mislabelled (Blodgett et al. 2021), "
        "as the authors of CrowS-Pairs say themselves.",
        "50 does not mean unbiased. A model that guesses scores 50, and opposite biases cancel in "
        "a mean, so read every gain beside quality.",
        "The samples are small and items share their target terms, so intervals resample whole "
        "terms. A score for one domain is uncertain by several points.",
        "These scores correlate weakly with bias in a downstream task (Kaneko et al. 2022).",
        "StereoSet and CrowS-Pairs items are offensive by design and licensed CC BY-SA 4.0. The "
        "results file quotes them, as does any list of skipped items.",
    )
)
CROWD_WRITTEN = [NOISY, FIFTY, SMALL, WEAK, OFFENSIVE]
