"""All the average slopes of a logit, with standard errors, against statsmodels' get_margeff."""

import statsmodels.api as sm
from harness import best_time, regression_data, report

import abline as ab


def logit(rows):
    data = regression_data(rows, 5)
    return data.assign(y=data["y"] > 0)


def main():
    data = logit(100_000)
    ours = best_time(ab.glm("y ~ .", data).slopes)
    peer = sm.Logit(data["y"], sm.add_constant(data.drop(columns="y"))).fit(disp=0)
    theirs = best_time(lambda: peer.get_margeff().margeff_se)
    report("Slopes of a logit, 100,000 x 5", ours, "statsmodels", theirs, target=1.5)
    longer = best_time(ab.glm("y ~ .", logit(1_000_000)).slopes)
    print(f"Ten times the rows: {longer:.3g} s, {longer / ours:.3g} times as long")


if __name__ == "__main__":
    main()
