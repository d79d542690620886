# Generalised mixed models from glmmTMB and lme4, and variance strata from nlme. Run from the project's root.
suppressMessages({ library(lme4); library(glmmTMB); library(nlme) })
read <- function(name) read.csv(Filter(file.exists, paste0(c("examples/data/", "tests/data/"), name, ".csv")))
described <- function(data, formula, options, coef, vcov, sd, loglik) list(
  data = data, formula = formula, options = options, coef = unname(coef), se = unname(sqrt(diag(vcov))),
  sd = I(unname(sd)), loglik = as.numeric(loglik)
)
sds <- function(blocks) sort(unlist(lapply(blocks, attr, "stddev")))

laplace <- function(data, formula, family, link) {
  law <- switch(family, binomial = binomial, poisson = poisson, gamma = Gamma, negative_binomial = nbinom2)
  m <- glmmTMB(as.formula(formula), read(data), family = law(link))
  options <- list(family = family, link = link, quadrature = 1)
  described(data, formula, options, fixef(m)$cond, vcov(m)$cond, sds(VarCorr(m)$cond), logLik(m))
}

quadrature <- function(data, formula, family, link) {
  m <- glmer(as.formula(formula), read(data), get(family)(link), nAGQ = 25, control = glmerControl("bobyqa"))
  y <- getME(m, "y"); n <- weights(m)  # with quadrature, glmer leaves out the saturated log-likelihood
  saturated <- sum(if (family == "poisson") dpois(y, y, log = TRUE) else dbinom(round(y * n), n, y, log = TRUE))
  options <- list(family = family, link = link)
  described(data, formula, options, fixef(m), as.matrix(vcov(m)), sds(VarCorr(m)), logLik(m) + saturated)
}

herds <- "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"
strata <- lme(distance ~ age * Sex, read("Orthodont"), ~ age | Subject, weights = varIdent(form = ~ 1 | Sex))
ratios <- coef(strata$modelStruct$varStruct, unconstrained = FALSE, allCoef = TRUE)
profiled <- function(m) unname(suppressMessages(confint(m, parm = "theta_")))
jsonlite::write_json(list(
  fits = list(
    logit = quadrature("cbpp", herds, "binomial", "logit"),
    probit = quadrature("bacteria", "I(y == 'y') ~ week + hilo + (1 | ID)", "binomial", "probit"),
    poisson = quadrature("grouseticks", "TICKS ~ factor(YEAR) + offset(HEIGHT / 100) + (1 | BROOD)", "poisson", "log"),
    cloglog = laplace("cbpp", herds, "binomial", "cloglog"),
    nested = laplace("grouseticks", "TICKS ~ factor(YEAR) + (1 | LOCATION/BROOD/INDEX)", "poisson", "log"),
    crossed = laplace("grouseticks", "TICKS ~ scale(HEIGHT) + (1 | LOCATION) + (1 | YEAR)", "negative_binomial", "log"),
    slope = laplace("sleepstudy", "Reaction ~ Days + (Days | Subject)", "gamma", "log"),
    identity = laplace("sleepstudy", "Reaction ~ Days + (1 | Subject)", "gamma", "identity"),
    strata = described(
      "Orthodont", "distance ~ age * Sex + (age | Subject)", list(variance = "Sex"), fixef(strata),
      vcov(strata), sort(c(sqrt(diag(getVarCov(strata))), strata$sigma * ratios)), logLik(strata)
    )
  ),
  linear_intervals = profiled(lmer(Reaction ~ Days + (Days | Subject), read("sleepstudy"), REML = FALSE)),
  binomial_intervals = profiled(glmer(as.formula(herds), read("cbpp"), binomial))
), "tests/reference/glmm.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
