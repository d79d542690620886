source("tests/reference/common.R")
library(robustbase)
library(MASS)

cases <- list(
  list("Prestige", "prestige ~ education + log(income) + type"),
  list("Prestige", "prestige ~ education + income", weights = "education"),
  list("Prestige", "prestige ~ 0 + education + offset(income / 1000)"),
  list("Davis", "weight ~ height * sex"),
  list("engel", "foodexp ~ income", tuning = 3.44),
  list("airquality", "Ozone ~ Solar.R + poly(Wind, 2) + Temp"),
  list("warpbreaks", "breaks ~ wool * tension"),
  list("SLID", "wages ~ education + age + sex + language")
)
values <- list()
for (case in cases) for (method in c("mm", "huber", "bisquare")) {
  d <- dataset(case[[1]])
  d$w <- if (is.null(case$weights)) 1 else d[[case$weights]]
  f <- as.formula(case[[2]])
  set.seed(1)
  if (method == "mm") {
    control <- lmrob.control(nResample = 3000, best.r.s = 20, k.max = 5000, max.it = 5000, refine.tol = 1e-11,
                             rel.tol = 1e-11, tuning.psi = case$tuning)
    fit <- if (is.null(case$weights)) lmrob(f, d, control = control) else lmrob(f, d, weights = w, control = control)
    own <- list(sigma = fit$scale, weights = unname(head(fit$rweights, 15)), r2 = summary(fit)$r.squared,
                adj_r2 = summary(fit)$adj.r.squared, leverage = unname(head(hatvalues(fit), 15)))
  } else {
    psi <- if (method == "huber") psi.huber else psi.bisquare
    if (!is.null(case$tuning)) formals(psi)[[2]] <- case$tuning
    fit <- rlm(f, d, weights = w, psi = psi, maxit = 5000, acc = 1e-13)
    own <- list(sigma = fit$s, weights = head(fit$w, 15))
    if (method == "huber" && is.null(case$weights)) own$hc0 <- unname(sqrt(diag(sandwich::sandwich(fit))))
  }
  options <- c(list(method = method), case[-(1:2)])
  values[[paste(method, case[[2]])]] <- c(
    list(data = case[[1]], formula = case[[2]], options = options, coef = unname(coef(fit)),
         se = unname(coef(summary(fit))[, 2])), own)
}
write_reference("robust", values)

set.seed(1)
adaptive <- lmrob(prestige ~ education + log(income) + type, dataset("Prestige"), method = "SMD", psi = "bisquare")
write_reference("robust_small", list(scale = adaptive$scale))
