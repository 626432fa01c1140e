"""Steps that bring the fits of earlier formats up to date, in files and in pickles alike.

A file here is named after a public module, such as `svm.py`. Its table `FROM_1` maps the name of
an estimator to a function that turns format 1 into format 2:

    FROM_1: dict[str, Step] = {"SVC": _name_the_kernel}

A step changes the dict of attributes that it is given, and never writes into their arrays. It
sees fitted models only, with all of today's arguments, and with any inner models already migrated.
It leaves a `Record` as a dict. A file's attributes are checked only afterwards, so a step must
neither hand them to a kernel nor allocate on their word.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

Attributes: TypeAlias = dict[str, Any]
Step: TypeAlias = Callable[[Attributes], None]
