"""Turns the code of one thread into code that runs whole blocks, a warp at a time.

A warp is a vector with one lane for each thread, and a mask of the lanes that are switched on.
Both sides of a branch run, each under its own mask. A barrier ends the loop over a block's warps
and starts the next.

    intrinsics   names the primitives, the indices and the arguments among the instructions
    flow         puts the blocks in an order in which lanes that part will meet again
    shapes       finds the values that are the same in every lane, or rise by a constant
    spinning     finds the loops in which a thread may wait for another
    plan         chooses the width, or says why there is none
    locals       lays local arrays out for vectors
    guards       finds the stretches that most warps can skip
    homes        decides where each value is kept
    builder, values, arithmetic, memory, atomics, calls, collectives   write one instruction each
    regions      writes the blocks, and the masks that lead from one to the next
    driver       writes the loops over blocks and warps
"""
