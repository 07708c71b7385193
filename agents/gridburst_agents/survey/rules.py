"""Find e-mail addresses and phone numbers with regular expressions, which need no training."""

import re

from gridburst_agents.survey.posts import normalised

# Every repeat is bounded, so the time is linear in the length of a post.
_EMAIL = re.compile(r"[\w+-]@(?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2}", re.ASCII | re.IGNORECASE)
_PHONE = re.compile(
    r"""
    (?<![\w#/=])(?<!\d[.,-])
    (?: \+[1-9] (?:[ .()-]{0,2}\d){8,14}                        # +81 90-1234-5678
      | (?:1[.-])? [2-9]\d\d [ .)-]{1,2} \d{3} [ .-] \d{4}      # (202) 555-0143
      | 0[1-9] \d{8,9}                                          # 09012345678
      | 0[1-9] [ ()-]{1,2} \d{4} [ ()-]{1,2} \d{4}              # 03-1234-5678
      | 0[1-9]\d [ ()-]{1,2} \d{3,4} [ ()-]{0,2} \d{4}          # 090-1234-5678, 020 7946 0958
      | 0[1-9]\d{2,3} [ ()-]{1,2} \d (?:[ ()-]?\d){4,6}         # 0120-123-456, 07700 900123
    )
    (?!\d)
    """,
    re.ASCII | re.VERBOSE,
)
_DASHES = dict.fromkeys([*range(0x2010, 0x2016), 0x2212, 0x30FC], "-")
"""Dashes, the minus sign, and the long-vowel mark that Japanese keyboards put in numbers."""


def personal_details(text: str) -> list[str]:
    """Which of `email` and `phone` the text holds."""
    plain = normalised(text).translate(_DASHES)
    return [kind for kind, rule in (("email", _EMAIL), ("phone", _PHONE)) if rule.search(plain)]
