//! The only module that calls HiGHS: repeatable settings in, a solution and a safe bound out.

use good_lp::{
    Constraint, Expression, IntoAffineExpression, ProblemVariables, SolverModel, Variable,
    VariableDefinition,
};
use highs::{HighsModelStatus, HighsSolutionStatus};
use rustc_hash::FxHashMap;

use crate::optimise::Cancellation;

/// HiGHS works to about a millionth, so a bound is lowered by this much before it is rounded up.
const MARGIN: f64 = 1e-4;

/// Slack to add to a constraint that is counted in `unit`s. HiGHS can discard a solution that meets
/// a fractional row exactly, and a looser row keeps lower bounds valid. The slack stays under one
/// unit of the goal where precision allows; exact scoring rejects a solution that exploits it.
pub fn row_tolerance(unit: f64) -> f64 {
    (0.4 / unit).clamp(1e-5, 1e-3)
}

#[derive(Default)]
pub struct Milp {
    variables: ProblemVariables,
    constraints: Vec<Constraint>,
    start: Vec<f64>,
    columns: FxHashMap<Variable, usize>,
    is_warm: bool,
}

#[derive(Default)]
pub struct Solved {
    values: Vec<f64>,
    columns: FxHashMap<Variable, usize>,
    /// No solution has a lower objective, in whole units.
    pub bound: Option<i64>,
    /// Simplex iterations: a measure of the work done that is the same on every run.
    pub work: i64,
}

impl Solved {
    /// `None` if no solution was found.
    pub fn value(&self, variable: Variable) -> Option<f64> {
        self.values.get(*self.columns.get(&variable)?).copied()
    }
}

impl Milp {
    pub fn add(&mut self, definition: VariableDefinition) -> Variable {
        let variable = self.variables.add(definition);
        self.columns.insert(variable, self.start.len());
        self.start.push(0.0);
        variable
    }

    /// A binary variable, with its value in a known solution for the warm start.
    pub fn add_choice(&mut self, is_taken: bool) -> Variable {
        let variable = self.add(good_lp::variable().binary());
        self.start[self.columns[&variable]] = f64::from(u8::from(is_taken));
        self.is_warm = true;
        variable
    }

    pub fn require(&mut self, constraint: Constraint) {
        self.constraints.push(constraint);
    }

    /// `unit` is how many whole units of the goal make 1 of `objective`. A node limit, and not the
    /// clock, ends a long search.
    pub fn minimise(
        self,
        objective: Expression,
        unit: f64,
        nodes: i32,
        cancel: &Cancellation,
    ) -> Solved {
        if self.start.is_empty() || cancel.should_stop() {
            return Solved::default();
        }
        let constant = objective.constant();
        let problem =
            self.variables.minimise(objective).using(good_lp::highs).with_all(self.constraints);
        let Ok(mut model) = problem.try_into_inner() else { return Solved::default() };
        model.set_option("threads", 1);
        // With rows of mixed sizes, presolve has discarded the optimum and still reported "optimal".
        // With it on, the test of tiny plans with loads against brute force is the place to look.
        model.set_option("presolve", "off");
        model.set_option("mip_max_nodes", nodes);
        model.set_option("mip_rel_gap", 0.0);
        model.set_option("mip_abs_gap", (0.99 / unit).max(MARGIN));
        model.set_option("mip_heuristic_run_feasibility_jump", false);
        model.set_option("mip_heuristic_run_root_reduced_cost", false);
        if let Some(left) = cancel.time_left() {
            model.set_option("time_limit", left.as_secs_f64());
        }
        if self.is_warm {
            // A rejected warm start only makes the search longer.
            let _ = model.try_set_solution(Some(&self.start), None, None, None);
        }
        let Ok(solved) = model.try_solve() else { return Solved::default() };
        let status = solved.status();
        tracing::debug!(
            ?status,
            columns = self.start.len(),
            iterations = solved.simplex_iteration_count()
        );
        if status != HighsModelStatus::Optimal {
            cancel.should_stop();
        }
        let is_trusted = matches!(
            status,
            HighsModelStatus::Optimal
                | HighsModelStatus::ReachedSolutionLimit
                | HighsModelStatus::ReachedIterationLimit
        );
        let dual = solved
            .double_info_value(c"mip_dual_bound")
            .ok()
            .filter(|dual| is_trusted && dual.is_finite());
        let has_solution = solved.primal_solution_status() == HighsSolutionStatus::Feasible;
        Solved {
            values: if has_solution {
                solved.get_solution().columns().to_vec()
            } else {
                Vec::new()
            },
            columns: self.columns,
            work: solved.simplex_iteration_count(),
            bound: dual.map(|dual| ((dual + constant - MARGIN) * unit).ceil() as i64),
        }
    }
}
