source("tests/reference/common.R")
library(MASS)

cases <- list(
  list("mtcars", "mpg ~ cyl + disp + hp + drat + wt + qsec + factor(gear)"),
  list("Prestige", "prestige ~ education * log(income) + type"),
  list("Prestige", "prestige ~ 0 + education + income"),
  list("trees", "Volume ~ Girth + Height + I(Girth + Height) + offset(Height / 2)"),
  list("LifeCycleSavings", "sr ~ pop15 + pop75 + dpi + ddpi")
)
values <- list()
for (case in cases) {
  d <- dataset(case[[1]])
  at <- function(lambda) lm.ridge(as.formula(case[[2]]), d, lambda = lambda)
  grid <- 10^seq(-4, 4, 0.01)
  near <- grid[which.min(at(grid)$GCV)]
  best <- optimize(function(lambda) at(lambda)$GCV, near * c(0.9, 1.1), tol = 1e-10)$minimum
  given <- at(c(0.5, 5, 50))
  values[[case[[2]]]] <- list(data = case[[1]], formula = case[[2]], coef = unname(coef(given)),
                              gcv = unname(given$GCV), best = best, best_coef = unname(coef(at(best))))
}

# mgcv has the Bayesian covariance, given the same penalty.
d <- dataset("LifeCycleSavings")
d$x <- as.matrix(d[c("pop15", "pop75", "dpi", "ddpi")])
spread <- apply(d$x, 2, var) * (nrow(d) - 1) / nrow(d)
fit <- mgcv::gam(sr ~ x, data = d, paraPen = list(x = list(diag(spread), sp = 5)))
values$bayesian <- list(se = unname(sqrt(diag(fit$Vp))), edf = sum(fit$edf), sigma = sqrt(fit$sig2),
                        leverage = head(fit$hat, 10))
write_reference("ridge", values)
