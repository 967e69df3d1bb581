"""View models: what is said of a run, a trial, a comparison and a watch, with no layout.

Their text is not yet escaped: each renderer does that for its own format.
"""
