"""HCL2 as Nomad evaluates it: text in, blocks of plain values out.

`masking` and `templates` take out what python-hcl2 reads wrongly, `parser` turns its tree into the
nodes of `syntax`, `evaluator` gives those their values, and `document` ties a whole file together.
"""
