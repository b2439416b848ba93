/* What a tool sees through MPI_T. */
#include "common.h"

/* rucx's variables come and go with the component, and none may be left behind unreadable. */
static void every_listed_variable_can_be_read(void)
{
    int provided, count, listed = 0;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_cvar_get_num(&count);
    for (int index = 0; index < count; index++) {
        char name[256], value[4096];
        int length = sizeof name, elements;
        MPI_T_cvar_handle handle;
        if (MPI_T_cvar_get_info(index, name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL) ||
            !strstr(name, "pml_rucx_"))
            continue;
        STEP("%.100s", name);
        CHECK_EQ(MPI_T_cvar_handle_alloc(index, NULL, &handle, &elements), MPI_SUCCESS);
        CHECK_EQ(MPI_T_cvar_read(handle, value), MPI_SUCCESS);
        MPI_T_cvar_handle_free(&handle);
        listed++;
    }
    MPI_T_finalize();
    CHECK_EQ(listed > 0, strcmp(case_args[0], "selected") == 0);
    MPI_Allreduce(MPI_IN_PLACE, &listed, 1, MPI_INT, MPI_SUM, WORLD);
}

CASES(CASE(every_listed_variable_can_be_read))
