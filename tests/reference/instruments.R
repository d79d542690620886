source("tests/reference/common.R")
suppressMessages({ library(AER); library(systemfit) })

table_of <- function(name) {
  d <- dataset(name)
  transform(d, w = 1 + seq_len(nrow(d)) %% 3, id = seq_len(nrow(d)) %% 12)
}
errors <- function(v) unname(sqrt(diag(v)))

iv_case <- function(data, formula, weights = NULL) {
  d <- table_of(data)
  m <- do.call(ivreg, list(as.formula(formula), data = d, weights = if (!is.null(weights)) d[[weights]]))
  s <- summary(m, diagnostics = TRUE)
  robust <- summary(m, vcov. = \(fit) vcovHC(fit, type = "HC1"), diagnostics = TRUE)$diagnostics
  rows <- as.integer(names(residuals(m)))
  Filter(length, list(
    data = data, formula = formula, weights = weights, names = names(coef(m)), coef = unname(coef(m)),
    se = errors(vcov(m)), sigma = s$sigma, r2 = s$r.squared, adj_r2 = s$adj.r.squared, statistic = s$waldtest[1],
    tests = unname(s$diagnostics[, 3:4]), robust_tests = unname(head(robust, -1)[, 3]),
    rows = rows[1:3] - 1, fitted = unname(fitted(m)[1:3]), HC0 = errors(vcovHC(m, type = "HC0")),
    HC1 = errors(vcovHC(m, type = "HC1")), cluster = errors(vcovCL(m, d$id[rows])),
    HAC = errors(NeweyWest(m, lag = 2, prewhite = FALSE))))
}

system_case <- function(data, equations, method, instruments = NULL, iterate = FALSE) {
  d <- na.omit(table_of(data))
  m <- systemfit(lapply(equations, as.formula), toupper(method), data = d,
                 inst = if (!is.null(instruments)) as.formula(instruments),
                 maxiter = if (iterate) 2000 else 1, tol = 1e-11)
  s <- summary(m)
  hypothesis <- paste(names(coef(m))[2], "=", tail(names(coef(m)), 1))
  # systemfit takes equations that are fitted apart to be independent, which its tests then assume.
  joint <- method %in% c("sur", "3sls")
  test <- if (joint) linearHypothesis(m, hypothesis, test = "F")
  Filter(length, list(
    data = data, equations = equations, method = method, instruments = instruments, iterate = iterate,
    names = names(coef(m)), table = unname(coef(s)), r2 = sapply(s$eq, `[[`, "r.squared"),
    residual_covariance = unname(m$residCov), fitted = unname(as.matrix(fitted(m))[1:2, ]),
    loglik = if (method %in% c("sur", "ols")) as.numeric(logLik(m)), hypothesis = hypothesis,
    test = c(test$F[2], test$`Pr(>F)`[2]),
    cluster = if (method == "sur" && data == "Kmenta") errors(vcovCL(m, rep(d$id, length(equations))))))
}

market <- list(demand = "Q ~ P + D", supply = "Q ~ P + F + A")
jobs <- list(status = "prestige ~ education + type", pay = "income ~ women + type + census",
             school = "education ~ log(census)")
linked <- list(status = "prestige ~ income + education", pay = "income ~ prestige + women")
write_reference("instruments", list(
  over = iv_case("Kmenta", "Q ~ P + D | D + F + A"),
  just = iv_case("Kmenta", "Q ~ P + F + A | D + F + A"),
  dot = iv_case("Kmenta", "Q ~ P + D | . - P + F + A"),
  weighted = iv_case("Kmenta", "Q ~ P + D | D + F + A", "w"),
  origin = iv_case("Kmenta", "Q ~ 0 + P + D | 0 + D + F + A"),
  two = iv_case("Prestige", "prestige ~ log(income) + education + women | women + type + poly(census, 2)"),
  factor = iv_case("Mroz", "lwg ~ wc + age | age + hc + k618"),
  sur = system_case("Kmenta", market, "sur"),
  ols = system_case("Kmenta", market, "ols"),
  two_stage = system_case("Kmenta", market, "2sls", "~ D + F + A"),
  three_stage = system_case("Kmenta", market, "3sls", "~ D + F + A"),
  iterated_sur = system_case("Kmenta", market, "sur", iterate = TRUE),
  iterated_three_stage = system_case("Kmenta", market, "3sls", "~ D + F + A", iterate = TRUE),
  badly_scaled = system_case("Prestige", jobs, "sur"),
  feedback = system_case("Prestige", linked, "3sls", "~ education + women + type")))
