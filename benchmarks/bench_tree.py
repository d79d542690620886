"""A cross-validated tree beside rpart, grown as far: python benchmarks/bench_tree.py"""

from harness import best_time, r_time, regression_data, report

import abline as ab

if __name__ == "__main__":
    data = regression_data(100_000, 10)
    ours = best_time(lambda: ab.tree("y ~ .", data), runs=1)
    rpart = "rpart(y ~ ., d, cp = 0.001, maxcompete = 0, maxsurrogate = 0)"
    report("ten-fold tree, 100,000 x 10", ours, "rpart", r_time(rpart, data, "library(rpart)", runs=1))
