import os

# A pinned kernel would slow the baselines. OpenBLAS reads this as NumPy loads, which is later.
os.environ.pop("OPENBLAS_CORETYPE", None)
