"""The sources of candidate boxes. `pipeline.py` lists them."""
