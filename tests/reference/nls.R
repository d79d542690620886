source("tests/reference/common.R")

menten <- list(Vm = 200, K = 0.1)
cases <- list(
  list("Puromycin", "rate ~ Vm*conc/(K + conc)", start = menten),
  list("Puromycin", "rate ~ Vm*conc/(K + conc)", start = menten, weights = "conc"),
  list("Puromycin", "rate ~ (Vm + d*(state == 'treated'))*conc/(K + conc)", start = c(menten, d = 10)),
  list("trees", "Volume ~ a*Girth^b*Height^c", start = list(a = 0.01, b = 2, c = 1)),
  list("Prestige", "prestige ~ top/(1 + exp((mid - log(income))/width))", start = list(top = 90, mid = 8, width = 1)),
  list("airquality", "sqrt(Ozone) ~ a + b*exp(-k*Wind) + c*(Temp - mean(Temp))", start = list(a = 3, b = 10, k = 0.2, c = 0))
)
control <- nls.control(maxiter = 1000, tol = 2e-8, minFactor = 1e-10, nDcentral = TRUE)
values <- fits <- list()
for (case in cases) {
  d <- dataset(case[[1]])
  d$w <- if (is.null(case$weights)) 1 else d[[case$weights]]
  if (case[[1]] == "airquality") {  # mean() is of every row, as in a linear formula
    f <- as.formula(sub("mean(Temp)", sprintf("%.17g", mean(d$Temp)), case[[2]], fixed = TRUE))
    d <- d[!is.na(d$Ozone), ]
  } else f <- as.formula(case[[2]])
  fit <- nls(f, d, case$start, control, weights = w)
  fits <- c(fits, list(fit))
  values[[paste(case[[2]], case$weights)]] <- list(
    data = case[[1]], formula = case[[2]], options = case[-(1:2)], coef = unname(coef(fit)),
    se = unname(coef(summary(fit))[, 2]), sigma = sigma(fit), aic = AIC(fit), bic = BIC(fit),
    hc0 = unname(sqrt(diag(sandwich::sandwich(fit)))))
}

d <- dataset("Puromycin")
plain <- nls(rate ~ Vm*conc/(K + conc), d, coef(fits[[1]]))
bounded <- nls(rate ~ Vm*conc/(K + conc), d, menten, algorithm = "port", lower = c(0, 0.08))
delta <- sapply(c(0.05, 0.8), function(conc) unlist(car::deltaMethod(plain, sprintf("Vm*%g/(K + %g)", conc, conc))[1:2]))
values$further <- list(
  anova = unlist(anova(fits[[1]], fits[[3]])[2, 5:6], use.names = FALSE), bounded = unname(coef(bounded)),
  profile = unname(suppressMessages(confint(plain))), delta = unname(delta))
write_reference("nls", values)
