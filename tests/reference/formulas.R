# R's model.matrix for generated formulas. Each column is recorded as its inner product with a probe.
# The splines of dose.mg need a newer R than 4.2, which leaves tied knots on the boundary.
source("tests/reference/common.R")
library(splines)
bcPower <- car::bcPower
set.seed(1)
n <- 48
d <- data.frame(
  y = round(rnorm(n), 2), a = round(runif(n, 1, 9), 2), b = round(rnorm(n), 2), k = sample(1:4, n, TRUE),
  g = sample(c("apple", "Banana", "cherry"), n, TRUE), h = sample(c("lo", "hi"), n, TRUE),
  o = sample(c("S", "M", "L"), n, TRUE), ok = runif(n) > 0.5, `net yield` = round(runif(n), 2),
  dose.mg = sample(c(0, 0, 0, 1, 2.5, 4, 7), n, TRUE), check.names = FALSE
)
raw <- as.list(d)
d$o <- ordered(d$o, c("S", "M", "L"))
d$g <- factor(d$g)
probe <- sin(seq_len(n))

plain <- c("a", "b", "g", "h", "o", "ok")
calls <- c(
  "log(a)", "I(b^2)", "sqrt(a+1)", "factor(k)", "`net yield`", "dose.mg", "I(a*b/2)", "I(a>4)", "scale(a)",
  "poly(a,2)", "poly(b,2,raw=TRUE)", "ns(a,df=2)", "bs(b,4)", "pmin(a,5)", "ifelse(b>0,a,-1)", "exp(-b)",
  "relevel(g,ref='cherry')", "I(g=='apple'|b<0)", "log(a,2)", "abs(b-0.5)", "I(!ok&a<=5)", "I(a%%2)"
)
grow <- function(depth) {
  if (depth == 0 || runif(1) < 0.15) return(if (runif(1) < 0.7) sample(plain, 1) else sample(calls, 1))
  sign <- sample(c("+", "-", "*", ":", "/", "%in%", "^"), 1, prob = c(6, 1, 3, 4, 1.5, 1, 1))
  if (sign == "^") return(sprintf("(%s + %s + %s)^%d", grow(0), grow(0), grow(depth - 1), sample(2:3, 1)))
  sprintf(if (runif(1) < 0.4) "(%s %s %s)" else "%s %s %s", grow(depth - 1), sign, grow(depth - 1))
}
written <- c(
  ".", ". - a - g", "b + .", "(a + b + g)^2 - a:b", "0 + g:h", "g:h", "a:g + g", "-1 + a + g", "1", "a - 1 + 1",
  "a - 0", "0 + a:g + h", "g/h/a", "(g + h)/a", "g^2", "g:h:o + g:h", "0 + ok + g", "g*o*a",
  "bs(a, degree = 1, knots = c(3, 6))", "bs(a, df = 6, intercept = TRUE) - 1", "ns(a, 4)", "ns(a)", "bs(a)",
  "ns(a, knots = 4, Boundary.knots = c(2, 8))", "bs(a, df = 5, Boundary.knots = c(2, 8))", "ns(dose.mg, df = 4)",
  "bs(dose.mg, df = 6)", "poly(a, degree = 5)", "poly(a, 1)", "scale(b, scale = FALSE)", "scale(a, center = FALSE)",
  "poly(scale(log(a)), 2)", "I(a - mean(a))", "I((b - median(b))/sd(b))", "cbind(a, b)", "I(1e5*a)", "I(a/1000)",
  "I(0.0001*a)", "I(-a^2)", "I(2^-b)", "I(a**2)", "factor(k, levels = c(4, 2, 3, 1))", "ordered(k)", "factor(dose.mg)",
  "I(k %in% c(1, 3))", "I(o >= 'M')", "ifelse(a > 5, 'up', 'down')", "factor(ok)", "as.numeric(ok)", "factor(k):g",
  "pmax(a, 3, b) + log1p(a) + log10(a) + log2(a) + sin(2*pi*a) + cos(b)", "factor(k)*factor(dose.mg)",
  "relevel(factor(k), ref = '3')", "is.na(ifelse(a > 5, NA, a))", "a + offset(b)", "factor(k):factor(dose.mg):a",
  "cut(a, 3)", "cut(b, c(-Inf, 0, 0.5, Inf))", "cut(k, c(1, 2, Inf), include.lowest = TRUE)", "cut(a*1000, 4):h",
  "cut(k, 1:4, right = FALSE, include.lowest = TRUE)", "cut(a, c(9, 0, 4), labels = c('low', 'high'))",
  "cut(a, 5, labels = FALSE)", "cut(a, quantile(a), include.lowest = TRUE, ordered_result = TRUE)",
  "cut(a + 1000, seq(1000, 1010, by = 2.5))", "cut(b, 2, dig.lab = 5)", "I(a > quantile(a, 0.8))",
  "ns(a, knots = quantile(a, c(0.3, 0.6)))", "I(a/sum(a)) + I(b/var(b))", "as.integer(b) + trunc(3*b)",
  "as.character(k*4)", "acos(a/10) + atanh(a/10) + sinh(b) + cosh(b) + qlogis(a/10) + plogis(b)",
  "bcPower(a, 0.5) + bcPower(a, 0)"
)
written <- c(
  written, "as.numeric(g)", "as.integer(o)", "as.numeric(factor(dose.mg))", "as.numeric(factor(h))",
  "as.numeric(as.character(factor(dose.mg)))", "as.numeric(relevel(g, 'cherry'))", "as.numeric(cut(a, c(-5, 0, 4, 9)))",
  "as.numeric(droplevels(cut(a, c(-5, 0, 4, 9))))", "as.numeric(factor(cut(a, c(-5, 0, 4, 9))))", "poly(as.numeric(o), 2)",
  "as.double(factor(k, levels = 6:1))", "as.ordered(k)", "as.ordered(g)", "I(as.ordered(g) > 'apple')", "droplevels(o)",
  "I(ordered(dose.mg) >= '2.5')", "droplevels(relevel(g, 'cherry'))", "relevel(g, ref = 2)", "relevel(factor(k), 3)",
  "relevel(factor(k + 10), ref = 2)", "relevel(factor(cut(a, c(-5, 0, 4, 9))), 2)", "interaction(g, h)",
  "interaction(k, ok, sep = '_')", "interaction(o, h, lex.order = TRUE)", "interaction(h, ok, g, drop = TRUE)",
  "a:interaction(h, ok)", "as.numeric(interaction(k, dose.mg, sep = ' '))", "as.numeric(interaction(g, dose.mg, drop = TRUE))",
  "poly(a, b)", "poly(a, b, degree = 2)", "poly(a, b, k, degree = 2, raw = TRUE)", "polym(a, log(k), degree = 3)",
  "poly(cbind(a, b), degree = 2)", "poly(a, b, degree = 2):h", "pmin(a, ifelse(b > 0, NA, 4), na.rm = TRUE)",
  "pmax(ifelse(b > 0, NA, a), k, na.rm = T)", "I(a - mean(ifelse(b > 0, NA, a), na.rm = TRUE))",
  "rowMeans(cbind(a, ifelse(b > 0, NA, k)), na.rm = TRUE)", "rowSums(cbind(a, b, k))",
  "factor(k, labels = c('w', 'x', 'y', 'z'))", "factor(ok, labels = c('no', 'yes'))", "factor(g, labels = 'G')",
  "factor(k, labels = c('lo', 'lo', 'hi', 'hi'))", "factor(o, labels = c('s', 'm', 'l'))", "ordered(h, labels = c('H', 'L'))",
  "relevel(factor(h, labels = c('H', 'L')), 'L')", "factor(dose.mg, ordered = TRUE)", "toupper(g)", "tolower(trimws(g))"
)
generated <- replicate(420, paste0(sample(c("", "0 + "), 1, prob = c(4, 1)), grow(sample(2:3, 1))))
cases <- list(data = raw)
for (right in unique(c(written, generated))) {
  x <- try(suppressWarnings(model.matrix(as.formula(paste("y ~", right)), d)), silent = TRUE)
  if (!inherits(x, "try-error") && ncol(x) %in% 1:30) {
    cases[[paste("y ~", right)]] <- list(names = I(colnames(x)), sums = I(signif(as.vector(probe %*% x), 11)))
  }
}
write_reference("formulas", cases)
