"""The ten-fold lasso beside scikit-learn and glmnet: python benchmarks/bench_lasso.py"""

from harness import best_time, r_time, regression_data, report
from sklearn.linear_model import LassoCV

import abline as ab

GLMNET = "library(glmnet); x <- as.matrix(d[-1])"


def main():
    data = regression_data(200_000, 100)
    x, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
    work, ours = "ten-fold lasso, 200,000 x 100", best_time(lambda: ab.lasso("y ~ .", data))
    report(work, ours, "LassoCV", best_time(lambda: LassoCV(cv=10).fit(x, y), runs=1), target=10)
    report(work, ours, "cv.glmnet", r_time("cv.glmnet(x, d$y)", data, GLMNET, runs=1))

    wide = regression_data(200, 2000)
    wide["y"] = wide["y"] / 45 + wide["x1"] + wide["x2"] - wide["x3"]
    theirs = r_time("cv.glmnet(x, d$y)", wide, GLMNET)
    report("ten-fold lasso, 200 x 2,000", best_time(lambda: ab.lasso("y ~ .", wide)), "cv.glmnet", theirs)

    binary = regression_data(20_000, 30)
    binary["y"] = 1 * (binary["y"] + 3 * regression_data(20_000, 1, seed=1)["y"] > 0)
    ours = best_time(lambda: ab.lasso("y ~ .", binary, "binomial"), runs=1)
    theirs = r_time("cv.glmnet(x, d$y, family = 'binomial')", binary, GLMNET, runs=1)
    report("ten-fold binomial lasso, 20,000 x 30", ours, "cv.glmnet", theirs)


if __name__ == "__main__":
    main()
