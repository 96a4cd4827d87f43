import os
V = dict(kv.split("=") for kv in os.environ.get("TUNE", "").split(",") if kv)
def T(name, default):
    return float(V[name]) if name in V else default
