"""Read tables from files and write them.

`files` opens a file, has `formats` recognise it, and calls that format's reader: `csv`, `excel`,
`json`, `arrow` or `arff`. Text files and sheets also need `layout`, to find the table among their
rows. The result is a raw `Table`, which `read` converts to a typed pandas frame.
"""
