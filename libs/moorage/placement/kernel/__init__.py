"""Every loop over nodes, in Cython. One source is built twice, and the processor chooses which build runs.

`MOORAGE_KERNEL=baseline` insists on the portable build.
"""

import os
from typing import TYPE_CHECKING

try:
    from moorage.placement.kernel import baseline

    if TYPE_CHECKING or not baseline.has_avx2() or os.environ.get("MOORAGE_KERNEL") == "baseline":
        from moorage.placement.kernel import baseline as kernel
    else:
        from moorage.placement.kernel import avx2 as kernel
except ImportError as error:
    raise ImportError("Moorage's compiled kernel is missing: reinstall Moorage with a C compiler at hand") from error

__all__ = ["kernel"]
