/* Open MPI's op.h includes this header, which Debian does not ship. Only inline functions that the shim never calls
 * use the macro. */
#define OMPI_INT_2_FINT(number) (number)
