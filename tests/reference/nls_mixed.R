# Self-starting curves as nls finds them, and nonlinear mixed models as nlmer and nlme do.
source("tests/reference/common.R")
suppressMessages({library(nlme); library(lme4)})
plain <- function(d) as.list(lapply(as.data.frame(d), function(v) if (is.factor(v)) as.character(v) else v))
values <- list()

starting <- function(formula, d) {
  fit <- nls(as.formula(formula), d)
  fit <- nls(as.formula(formula), d, coef(fit), nls.control(tol = 1e-8, warnOnly = TRUE))
  values[[formula]] <<- list(data = plain(d[intersect(names(d), all.vars(as.formula(formula)))]), coef = coef(fit),
                             names = names(coef(fit)), se = sqrt(diag(vcov(fit))))
}
run <- subset(DNase, Run == 1)
starting("height ~ SSasymp(age, Asym, R0, lrc)", subset(Loblolly, Seed == "329"))
starting("uptake ~ SSasympOff(conc, Asym, lrc, c0)", subset(CO2, Plant == "Qn1"))
starting("height ~ SSasympOrig(age, Asym, lrc)", subset(Loblolly, Seed == "329"))
starting("conc ~ SSbiexp(time, A1, lrc1, A2, lrc2)", subset(Indometh, Subject == 1))
starting("conc ~ SSfol(Dose, Time, lKe, lKa, lCl)", subset(Theoph, Subject == 1))
starting("weight ~ SSfpl(Time, A, B, xmid, scal)", subset(ChickWeight, Chick == 6))
starting("density ~ SSgompertz(log(conc), Asym, b2, b3)", run)
starting("density ~ SSlogis(log(conc), Asym, xmid, scal)", run)
starting("density ~ SSlogis(-log(conc), top, mid, width)", run)
starting("rate ~ SSmicmen(conc, Vm, K)", subset(Puromycin, state == "treated"))
starting("weight ~ SSweibull(Time, Asym, Drop, lrc, pwr)", subset(ChickWeight, Chick == 6 & Time > 0))

# With only Asym random the likelihood is exact, and nlmer reaches it.
orange <- nlmer(circumference ~ SSlogis(age, Asym, xmid, scal) ~ Asym | Tree, dataset("Orange"),
                start = c(Asym = 200, xmid = 725, scal = 350))
values$orange <- list(coef = fixef(orange), se = sqrt(diag(as.matrix(vcov(orange)))), loglik = c(logLik(orange)),
                      sd = as.data.frame(VarCorr(orange))$sdcor, effects = ranef(orange)$Tree$Asym)

# nlme stops at a fixed point of its own iteration, which is near the maximum.
theoph <- nlme(conc ~ SSfol(Dose, Time, lKe, lKa, lCl), Theoph, lKe + lKa + lCl ~ 1, pdDiag(lKa + lCl ~ 1))
values$theoph <- list(coef = fixef(theoph), se = sqrt(diag(vcov(theoph))), loglik = c(logLik(theoph)),
                      sd = as.numeric(VarCorr(theoph)[, "StdDev"]))
write_reference("nls_mixed", values)
