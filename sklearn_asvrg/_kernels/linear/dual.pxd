cdef enum:
    CERTAIN = 300  # less the logarithm of a probability of 0, as near as float64 needs
    BATCHES_AHEAD = 4  # empty ones that end a plan, for the prefetches


# All that a visit needs of a row lies together, as visits are at random. Several problems of one
# output may share the visits. Each is then a lane, and a row has a record for each lane in turn.
cdef struct Record:
    double cost  # C times the weight
    double margin  # for a scalar loss, the row's own t
    double slope  # and l'(t), or 0 before its first visit
    float norm
    float gap  # about its part of the duality gap before its last update, over the cost
    float curvature  # of its loss, summed over the outputs, over the cost
    float extra_visits  # a running mean
