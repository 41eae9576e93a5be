"""The stages of the scoring pipeline, which `registry` lists.

Each stage is a package with a stage model, the record of what it learned, and a function
`run(batch, stage_model)`, which returns a new payload for each input payload. An essay's result
never depends on the rest of its batch. Training, `Model.score`, the embedded coordinator and the
workers all call these same functions.
"""
