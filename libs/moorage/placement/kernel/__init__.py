"""The kernel: every built-in loop over nodes, in Cython. `kernel.pxi` lists its parts, and `baseline.pyi` its types.

The same source is built twice, as `baseline` and as `avx2`, and `kernel` is the build that suits this processor.
`MOORAGE_KERNEL=baseline` forces the portable build.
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
