/* poisson EDGE SOLVES: solves Poisson's equation on a square grid, by conjugate gradients with Jacobi's preconditioner.
 * Prints the seconds and the iterations of the solves, and the norms of the last one's residual and solution. */
#include <petscdmda.h>
#include <petscksp.h>
#include <stdlib.h>

/* The five-point Laplacian, with zero outside the grid. */
static PetscErrorCode assemble(DM grid, Mat matrix)
{
    static const PetscScalar weights[] = {4, -1, -1, -1, -1};
    DMDALocalInfo mine;
    PetscCall(DMDAGetLocalInfo(grid, &mine));
    for (PetscInt j = mine.ys; j < mine.ys + mine.ym; j++)
        for (PetscInt i = mine.xs; i < mine.xs + mine.xm; i++) {
            /* PETSc ignores the neighbours beyond a ghosted boundary. */
            MatStencil points[] = {
                {.j = j, .i = i}, {.j = j, .i = i - 1}, {.j = j, .i = i + 1}, {.j = j - 1, .i = i}, {.j = j + 1, .i = i},
            };
            PetscCall(MatSetValuesStencil(matrix, 1, points, 5, points, weights, INSERT_VALUES));
        }
    PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
    return MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY);
}

static PetscErrorCode create_solver(Mat matrix, KSP *solver)
{
    PC preconditioner;
    PetscCall(KSPCreate(PETSC_COMM_WORLD, solver));
    PetscCall(KSPSetOperators(*solver, matrix, matrix));
    PetscCall(KSPSetType(*solver, KSPCG));
    PetscCall(KSPGetPC(*solver, &preconditioner));
    PetscCall(PCSetType(preconditioner, PCJACOBI));
    PetscCall(KSPSetTolerances(*solver, 1e-8, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
    return KSPSetErrorIfNotConverged(*solver, PETSC_TRUE);
}

static PetscErrorCode time_solves(KSP solver, Vec source, Vec solution, int solves)
{
    PetscInt each, iterations = 0;
    /* The first solve also sets the solver up. */
    PetscCall(KSPSolve(solver, source, solution));
    double start = MPI_Wtime();
    for (int done = 0; done < solves; done++) {
        PetscCall(KSPSolve(solver, source, solution));
        PetscCall(KSPGetIterationNumber(solver, &each));
        iterations += each;
    }
    return PetscPrintf(PETSC_COMM_WORLD, "seconds %.9f\niterations %" PetscInt_FMT "\n", MPI_Wtime() - start, iterations);
}

static PetscErrorCode print_norms(Mat matrix, Vec source, Vec solution)
{
    Vec residual;
    PetscReal of_residual, of_source, of_solution;
    PetscCall(VecDuplicate(source, &residual));
    PetscCall(MatResidual(matrix, source, solution, residual));
    PetscCall(VecNorm(residual, NORM_2, &of_residual));
    PetscCall(VecNorm(source, NORM_2, &of_source));
    PetscCall(VecNorm(solution, NORM_2, &of_solution));
    PetscCall(VecDestroy(&residual));
    return PetscPrintf(PETSC_COMM_WORLD, "residual %.6e\nsolution %.15e\n", of_residual / of_source, of_solution);
}

int main(int argc, char **argv)
{
    DM grid;
    Mat matrix;
    Vec source, solution;
    KSP solver;
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCheck(argc >= 3, PETSC_COMM_WORLD, PETSC_ERR_USER, "usage: poisson EDGE SOLVES");
    int edge = atoi(argv[1]), solves = atoi(argv[2]);

    PetscCall(DMDACreate2d(PETSC_COMM_WORLD, DM_BOUNDARY_GHOSTED, DM_BOUNDARY_GHOSTED, DMDA_STENCIL_STAR, edge, edge, PETSC_DECIDE,
                           PETSC_DECIDE, 1, 1, NULL, NULL, &grid));
    PetscCall(DMSetUp(grid));
    PetscCall(DMCreateMatrix(grid, &matrix));
    PetscCall(assemble(grid, matrix));
    PetscCall(DMCreateGlobalVector(grid, &source));
    PetscCall(VecSet(source, 1));
    PetscCall(VecDuplicate(source, &solution));
    PetscCall(create_solver(matrix, &solver));

    PetscCall(time_solves(solver, source, solution, solves));
    PetscCall(print_norms(matrix, source, solution));

    PetscCall(KSPDestroy(&solver));
    PetscCall(VecDestroy(&solution));
    PetscCall(VecDestroy(&source));
    PetscCall(MatDestroy(&matrix));
    PetscCall(DMDestroy(&grid));
    return PetscFinalize();
}
