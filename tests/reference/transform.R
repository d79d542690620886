source("tests/reference/common.R")
suppressMessages(library(car))

# MASS::boxcox gives the profile at any powers; its optimum and interval are found here to full precision.
boxcox_case <- function(formula, name) {
  data <- dataset(name)
  fit <- lm(as.formula(formula), data, y = TRUE)
  profile <- function(power) MASS::boxcox(fit, lambda = power, plotit = FALSE, eps = 1e-6)$y
  best <- optimize(profile, c(-3, 3), maximum = TRUE, tol = 1e-10)
  end <- function(side) {
    uniroot(function(p) best$objective - profile(p) - qchisq(0.95, 1) / 2, best$maximum + c(0, side * 3), tol = 1e-10)$root
  }
  list(formula = formula, data = name, power = best$maximum, interval = c(end(-1), end(1)),
       statistic = 2 * (best$objective - c(profile(0), profile(1))))
}

summarised <- function(found) {
  k <- length(found$lambda)
  list(power = unname(found$lambda), se = unname(sqrt(diag(vcov(found)))),
       statistic = c(testTransform(found, rep(0, k))$LRT, testTransform(found, rep(1, k))$LRT))
}
joint_case <- function(data, family = "bcPower") summarised(powerTransform(na.omit(data), family = family))

prestige <- dataset("Prestige")
air <- dataset("airquality")
cars <- dataset("cars")
weighted <- function(power) {
  fit <- lm(bcPower(dist, power) ~ speed, cars, weights = 1 / speed)
  as.numeric(logLik(fit)) + (power - 1) * sum(log(cars$dist))
}
scan <- function(x) optimize(function(p) shapiro.test(bcPower(x, p))$statistic, c(-3, 3), maximum = TRUE, tol = 1e-10)
ozone <- as.vector(na.omit(air$Ozone))
yeo <- function(formula) summarised(powerTransform(lm(formula, cars), family = "yjPower"))

write_reference("transform", list(
  boxcox = list(
    boxcox_case("Ozone ~ Wind + Temp + factor(Month)", "airquality"),
    boxcox_case("income ~ education * type", "Prestige"),
    boxcox_case("mpg ~ wt + hp", "mtcars"),
    boxcox_case("Reaction ~ Days + factor(Subject)", "sleepstudy"),
    boxcox_case("breaks ~ 0 + wool:tension", "warpbreaks")
  ),
  weighted = list(power = optimize(weighted, c(-2, 2), maximum = TRUE, tol = 1e-10)$maximum,
                  loglik = sapply(c(0, 0.5, 1), weighted)),
  yeo_johnson = list("dist - 2" = yeo(I(dist - 2) ~ speed), "dist - 30" = yeo(I(dist - 30) ~ speed),
                     "-dist" = yeo(I(-dist) ~ speed)),
  yj_values = sapply(c(-1, 0, 0.5, 2, 3), function(p) yjPower(c(-4, -0.5, 0, 0.25, 7), p)),
  joint = joint_case(air[c("Ozone", "Solar.R", "Wind", "Temp")]),
  joint_yeo_johnson = joint_case(prestige[c("women", "income")], "yjPower"),
  scan = list(power = scan(ozone)$maximum, statistic = unname(scan(ozone)$objective),
              p_value = sapply(c(0, 0.5, 1), function(p) shapiro.test(bcPower(ozone, p))$p.value)),
  explore = sapply(c(-1, 0, 0.5, 1), function(p) shapiro.test(residuals(lm(bcPower(dist, p) ~ speed, cars)))$p.value),
  describe = list(mean = mean(ozone), sd = sd(ozone), quartiles = unname(quantile(ozone)),
                  skewness = e1071::skewness(ozone, type = 1), bandwidth = bw.nrd0(ozone),
                  qq = sort(qqnorm(ozone, plot.it = FALSE)$x)[1:3])
))
