"""Name detection, so that every name in an essay can be replaced by the same mask.

A run of capitalized words inside a sentence is a name, whichever name it is, unless it belongs to
the prompt's topic. At the start of a sentence a capital is no evidence, so the run must also occur
as a name elsewhere in the essay, or have a context that is typical of names.
"""
