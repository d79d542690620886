source("tests/reference/common.R")
suppressMessages({library(emmeans); library(splines); library(lmerTest)})
emm_options(lmer.df = "satterthwaite", msg.interaction = FALSE)
values <- list()

# A case is its data, abline's verb and options, and the same fit in R.
case <- function(data, verb, formula, options = NULL) list(data = data, verb = verb, formula = formula, options = options)
fitted_in_r <- function(case) {
  d <- dataset(case$data)
  f <- as.formula(case$formula)
  o <- case$options
  switch(case$verb,
    lm = do.call(lm, list(f, d)),
    glm = do.call(glm, list(f, get(sub("gamma", "Gamma", o$family))(o$link), d, control = list(epsilon = 1e-13))),
    mixed = do.call(lmer, list(f, d)),
    gls = do.call(nlme::gls, list(f, d, nlme::corCompSymm(form = ~ 1 | Subject))),
    ordinal = { d$rating <- factor(d$rating); do.call(ordinal::clm, list(f, data = d)) },
    multinomial = do.call(nnet::multinom, list(f, d, reltol = 1e-14, maxit = 1000, trace = FALSE)),
    hurdle = do.call(pscl::hurdle, list(f, d, reltol = 1e-14)))
}
ends <- function(s) lapply(s[grep("LCL|UCL|\\.CL", names(s))], identity)

means <- function(name, case, spec, by = NULL, at = list(), rtol = 1e-6, compare = TRUE, ...) {
  grid <- emmeans(fitted_in_r(case), spec, by = by, at = at, type = "response", ...)
  s <- summary(grid)
  found <- c(case, list(variables = spec, by = by, at = if (length(at)) at, rtol = rtol,
                        estimate = s[[attr(s, "estName")]], std_error = s$SE))
  if (compare) {
    tested <- function(table) {
      s <- summary(table, infer = TRUE)
      list(estimate = s[[attr(s, "estName")]], std_error = s$SE, p_value = s$p.value, conf_low = ends(s)[[1]])
    }
    set.seed(1)
    found <- c(found, list(conf_low = ends(s)[[1]], conf_high = ends(s)[[2]], tukey = tested(pairs(grid)),
                           sidak = tested(pairs(grid, adjust = "sidak")), holm = tested(pairs(grid, adjust = "holm")),
                           dunnett = tested(contrast(grid, "trt.vs.ctrl", adjust = "mvt"))))
  }
  values[[paste("means:", name)]] <<- found
}
logit <- list(family = "binomial", link = "logit")
means("covariates", case("Prestige", "lm", "prestige ~ log(income) + type * education"), "type")
means("logged response", case("UN", "lm", "log(infantMortality) ~ log(ppgdp) + region"), "region")
means("two values", case("mtcars", "lm", "mpg ~ factor(cyl) * wt + am"), "cyl", at = list(wt = 3))
means("a number", case("Mroz", "glm", "lfp ~ poly(age, 2) * wc + hc", logit), "age", "wc", list(age = c(35, 45, 55)))
means("probit", case("Mroz", "glm", "lfp ~ factor(k5 > 0) + age + wc * hc", list(family = "binomial", link = "probit")), "wc", "hc",
      list(k5 = 0), compare = FALSE)
means("poisson", case("quine", "glm", "Days ~ Age * Eth + Sex", list(family = "poisson", link = "log")), "Age", "Eth")
means("inverse link", case("warpbreaks", "glm", "breaks ~ wool + tension", list(family = "gamma", link = "inverse")), "tension")
means("empty cell", case("quine", "lm", "Days ~ Age * Lrn"), "Age", compare = FALSE)
means("two factors", case("warpbreaks", "lm", "breaks ~ wool * tension"), c("wool", "tension"))
means("split plot", case("Orthodont", "mixed", "distance ~ Sex * factor(age) + (1 | Subject)"), c("age", "Sex"), rtol = 1e-3)
means("gls", case("Orthodont", "gls", "distance ~ Sex * age", list(correlation = "exchangeable", group = "Subject")), "Sex",
      rtol = 1e-4, compare = FALSE)
means("ordinal", case("wine", "ordinal", "rating ~ temp + contact"), "temp", "rating", rtol = 1e-4, compare = FALSE, mode = "prob")
means("multinomial", case("Womenlf", "multinomial", "partic ~ hincome + children + region"), "children", "partic", rtol = 1e-3, compare = FALSE)
values[["means: ordinal"]]$by <- values[["means: multinomial"]]$by <- NULL

# Comparisons on the scale of the link, where a mean is not the inverse link of one linear predictor.
compared <- function(name, case, spec, grid, by = NULL, back = identity) {
  s <- summary(pairs(grid, adjust = "none"), type = "response")
  estimate <- back(s[[attr(s, "estName")]])
  values[[paste("pairs:", name)]] <<- c(case, list(variables = spec, by = by, estimate = I(estimate),
                                                   std_error = I(s$SE * if (identical(back, exp)) estimate else 1)))
}
for (link in c("logit", "probit")) {
  herds <- case("cbpp", "mixed", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)",
                list(family = "binomial", link = link))
  fit <- glmer(as.formula(herds$formula), dataset("cbpp"), binomial(link), nAGQ = 15)
  compared(paste("mixed", link), herds, "period", emmeans(fit, "period"))
  wine <- case("wine", "ordinal", "rating ~ temp * contact", list(link = link))
  fit <- ordinal::clm(factor(rating) ~ temp * contact, data = dataset("wine"), link = link)
  compared(paste("ordinal", link), wine, "temp", emmeans(fit, "temp", by = "contact"), "contact",
           if (link == "logit") exp else identity)
}
days <- case("quine", "mixed", "Days ~ Sex * Eth + (1 | Age)", list(family = "poisson"))
fit <- glmer(as.formula(days$formula), dataset("quine"), poisson, nAGQ = 15)
compared("mixed log", days, "Sex", emmeans(fit, "Sex"))
days <- case("quine", "hurdle", "Days ~ Age + Sex")
compared("hurdle", days, "Age", regrid(emmeans(fitted_in_r(days), "Age"), "log"))

# Average effects from their definition, with every derivative by differences.
slopes <- function(name, case, variable, rtol = 1e-5) {
  fit <- fitted_in_r(case)
  d <- na.omit(dataset(case$data)[all.vars(as.formula(case$formula))])
  x <- d[[variable]]
  effect <- function(beta) {
    fit$coefficients <- relist(beta, fit$coefficients)
    at <- function(value) { d[[variable]] <- value; mean(predict(fit, d, type = "response")) }
    if (is.numeric(x)) return((at(x + 1e-4 * sd(x)) - at(x - 1e-4 * sd(x))) / (2e-4 * sd(x)))
    each <- sapply(levels(x), function(level) at(factor(rep(level, nrow(d)), levels(x))))
    each[-1] - each[1]
  }
  beta <- unlist(fit$coefficients)
  steps <- 3e-5 * sqrt(diag(vcov(fit)))
  gradient <- rbind(sapply(seq_along(beta), function(k) {
    step <- steps[k] * (seq_along(beta) == k)
    (effect(beta + step) - effect(beta - step)) / (2 * steps[k])
  }))
  values[[paste("slopes:", name)]] <<- c(case, list(variables = variable, rtol = rtol, estimate = I(unname(effect(beta))),
                                                    std_error = I(unname(sqrt(diag(gradient %*% vcov(fit) %*% t(gradient)))))))
}
slopes("a square", case("Mroz", "glm", "lfp ~ lwg + I(lwg^2) + wc", logit), "lwg")
slopes("splines", case("Prestige", "lm", "prestige ~ ns(income, df = 3) * type"), "income")
slopes("a factor", case("Prestige", "lm", "prestige ~ ns(income, df = 3) * type"), "type")
slopes("gamma", case("trees", "glm", "Volume ~ log(Girth) * Height", list(family = "gamma", link = "inverse")), "Girth")
slopes("cloglog", case("Mroz", "glm", "lfp ~ age * wc", list(family = "binomial", link = "cloglog")), "wc")
slopes("hurdle", case("quine", "hurdle", "Days ~ Age + Sex"), "Age", 1e-3)

fit <- lm(mpg ~ wt + I(wt^2) + hp, dataset("mtcars"))
delta <- car::deltaMethod(fit, "-b1 / (2 * b2) + exp(b3)^2 * sqrt(b0)", parameterNames = paste0("b", 0:3))
values$delta <- list(estimate = delta$Estimate, std_error = delta$SE)
write_reference("effects", values)
