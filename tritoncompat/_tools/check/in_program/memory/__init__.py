"""Find what a launch would do to memory, from its kernel's IR and the launch's real grid, integers and tensors.

Two faults are looked for: an offset that wraps in 32 bits, and a store by TMA that overruns the rows of a view.

`search` picks the programs of the grid that reach furthest. `program` runs the IR of one, on the integers of
`elements`, and hands each load and store to `faults`. So a fault is certain only where one program, iteration and lane
that meets it has been found. `reports` decides which launches are worth that, and writes the records.
"""
