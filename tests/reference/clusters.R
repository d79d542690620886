source("tests/reference/common.R")
suppressMessages({ library(clubSandwich); library(sandwich); library(AER) })
set.seed(1)

g <- rep(1:14, c(40, 1, 2, 3, 3, 5, 6, 8, 8, 9, 12, 12, 15, 16))
n <- length(g)
d <- data.frame(g = g, h = sample(6, n, TRUE), f = sample(letters[1:14], n, TRUE), z = rnorm(n), z2 = rnorm(n),
                v = rnorm(14)[g], w = exp(rnorm(n)))
d$x <- d$z + d$z2 + rnorm(n)
d$y <- 0.3 * d$x + rnorm(14)[g] + rnorm(n)
d$k <- rpois(n, exp(1 + 0.4 * d$y))
d$b <- as.integer(d$y > 0)
for (name in c("z", "z2", "v", "w", "x", "y")) d[[name]] <- round(d[[name]], 4)
d <- d[sample(n), ]

tight <- glm.control(1e-14, 100)
fits <- list(
  lm = lm(y ~ x + z + v, d), weighted = lm(y ~ x + z + v, d, weights = w),
  wide = lm(y ~ x + z + f, d), wide_weighted = lm(y ~ x + z + f, d, weights = w),
  dummies = lm(y ~ x + z + factor(g), d), dummies_weighted = lm(y ~ x + z + factor(g), d, weights = w),
  logit = glm(b ~ x + z + v, binomial, d, control = tight),
  probit = glm(b ~ x + z + v, binomial("probit"), d, control = tight),
  gamma = glm(exp(y) ~ x + z + v, Gamma("log"), d, weights = w, control = tight),
  poisson = glm(k ~ x + z + f, poisson, d, control = tight),
  poisson_dummies = glm(k ~ x + z + factor(g), poisson, d, control = tight),
  iv = ivreg(y ~ x + z + v | z2 + z + v, data = d), iv_weighted = ivreg(y ~ x + z + v | z2 + z + v, data = d, weights = w)
)
values <- list(data = as.list(d))
for (name in names(fits)) {
  V <- vcovCR(fits[[name]], d$g, "CR2")
  single <- coef_test(fits[[name]], V, coefs = 2:3)
  joint <- Wald_test(fits[[name]], constrain_zero(2:3), V, test = "HTZ")
  values[[name]] <- list(se = single$SE, df = single$df_Satt, joint = c(joint$Fstat, joint$df_denom, joint$p_val))
}
for (name in c("lm", "wide", "logit", "iv")) {
  type <- if (name == "logit") "HC0" else "HC1"
  values[[name]]$two_way <- unname(sqrt(diag(vcovCL(fits[[name]], d[c("g", "h")], type, fix = TRUE))))
  values[[name]]$HC1 <- unname(sqrt(diag(vcovCL(fits[[name]], d$g, "HC1"))))
}
write_reference("clusters", values)
