!> Checks a run's arrays against a model's inputs or outputs, and binds them for C.
module clmlp_ports
    use, intrinsic :: iso_c_binding, only: c_associated, c_f_pointer, c_int, c_null_ptr, c_ptr, &
        c_size_t
    use, intrinsic :: iso_fortran_env, only: real64
    use clmlp_arrays, only: array_view, copy_array, get_typed_array, reserve_buffer, &
        staging_buffer, wrap_array
    use clmlp_c_api, only: CLMLP_OK, c_error, c_model_input, c_model_output, c_port, c_typed_array
    use clmlp_errors, only: reject_argument
    use clmlp_strings, only: format_integer, read_c_string
    implicit none
    private
    public :: clmlp_port, port_binding
    public :: list_ports, describe_ports, find_port, assign_arrays, bind_array
    public :: store_input, reserve_output, read_output, check_shape, reject_port

    !> An input or an output of a net, whose array has the shape (width, rows).
    type :: clmlp_port
        character(len=:), allocatable :: name
        integer :: width = 0
    end type clmlp_port

    type :: port_binding
        type(c_port), pointer :: port => null()
        character(len=:), allocatable :: name
        logical :: is_output = .false.
        !> False for an unused input and for a constant output.
        logical :: needs_array = .false.
        !> The array of the current run. If is_staged, C accesses staged_array instead.
        type(array_view) :: array, staged_array
        logical :: is_staged = .false.
        !> The values of set_input, or those for get_output. They are valid if has_values.
        type(array_view) :: owned_array
        logical :: has_values = .false.
        type(staging_buffer) :: staged_buffer, owned_buffer
    end type port_binding

contains

    function get_port_address(model, is_output, port_index) result(address)
        type(c_ptr), intent(in) :: model
        logical, intent(in) :: is_output
        integer, intent(in) :: port_index
        type(c_ptr) :: address

        if (is_output) then
            address = c_model_output(model, int(port_index - 1, c_size_t))
        else
            address = c_model_input(model, int(port_index - 1, c_size_t))
        end if
    end function get_port_address

    subroutine list_ports(model, is_output, bindings)
        type(c_ptr), intent(in) :: model
        logical, intent(in) :: is_output
        type(port_binding), allocatable, intent(out) :: bindings(:)
        type(c_port), pointer :: port
        integer :: port_count, i

        port_count = 0
        do while (c_associated(get_port_address(model, is_output, port_count + 1)))
            port_count = port_count + 1
        end do
        allocate (bindings(port_count))
        do i = 1, port_count
            call c_f_pointer(get_port_address(model, is_output, i), port)
            bindings(i)%port => port
            call read_c_string(port%name, bindings(i)%name)
            bindings(i)%is_output = is_output
            bindings(i)%needs_array = .not. (port%unused .or. c_associated(port%constant))
        end do
    end subroutine list_ports

    subroutine describe_ports(bindings, ports)
        type(port_binding), intent(in) :: bindings(:)
        type(clmlp_port), allocatable, intent(out) :: ports(:)
        integer :: i

        allocate (ports(size(bindings)))
        do i = 1, size(bindings)
            ports(i)%name = bindings(i)%name
            ports(i)%width = int(bindings(i)%port%width)
        end do
    end subroutine describe_ports

    !> Reports `problem`, followed by the names of the ports.
    subroutine reject_with_port_names(bindings, problem, error)
        type(port_binding), intent(in) :: bindings(:)
        character(len=*), intent(in) :: problem
        type(c_error), intent(inout) :: error
        character(len=:), allocatable :: message
        integer :: i

        message = problem
        do i = 1, size(bindings)
            message = message//" '"//bindings(i)%name//"'"
        end do
        call reject_argument(error, message)
    end subroutine reject_with_port_names

    subroutine reject_port(binding, problem, error)
        type(port_binding), intent(in) :: binding
        character(len=*), intent(in) :: problem
        type(c_error), intent(inout) :: error

        call reject_argument(error, "the "//trim(merge("output", "input ", binding%is_output))// &
            " '"//binding%name//"' "//problem)
    end subroutine reject_port

    !> `role` is "input" or "output".
    subroutine find_port(bindings, role, name, port_index, error)
        type(port_binding), intent(in) :: bindings(:)
        character(len=*), intent(in) :: role, name
        integer, intent(out) :: port_index
        type(c_error), intent(inout) :: error

        do port_index = 1, size(bindings)
            if (bindings(port_index)%name == name) return
        end do
        call reject_with_port_names(bindings, &
            "the net has no "//role//" '"//trim(name)//"'. Its "//role//"s are", error)
    end subroutine find_port

    !> If row_count is negative, `array` sets it.
    subroutine check_shape(binding, array, row_count, error)
        type(port_binding), intent(in) :: binding
        type(array_view), intent(in) :: array
        integer(c_size_t), intent(inout) :: row_count
        type(c_error), intent(inout) :: error

        if (row_count < 0) row_count = array%extents(2)
        if (array%extents(1) == binding%port%width .and. array%extents(2) == row_count) return
        call reject_port(binding, "has the shape ("//format_integer(array%extents(1))//", "// &
            format_integer(array%extents(2))//"), expected (features, rows) = ("// &
            format_integer(binding%port%width)//", "//format_integer(row_count)//")", error)
    end subroutine check_shape

    !> `arrays` has an element for every port that needs an array.
    subroutine assign_arrays(bindings, role, arrays, row_count, error)
        type(port_binding), intent(inout) :: bindings(:)
        character(len=*), intent(in) :: role
        type(array_view), intent(in) :: arrays(:)
        integer(c_size_t), intent(inout) :: row_count
        type(c_error), intent(inout) :: error
        integer :: array_index, i

        if (size(arrays) /= count(bindings%needs_array)) then
            call reject_with_port_names(bindings, "the number of "//role//" arrays is "// &
                format_integer(size(arrays, kind=c_size_t))//", expected "// &
                format_integer(count(bindings%needs_array, kind=c_size_t))// &
                ". Use set_input, run() and get_output for the "//role//"s", error)
            return
        end if
        array_index = 0
        do i = 1, size(bindings)
            if (.not. bindings(i)%needs_array) cycle
            array_index = array_index + 1
            bindings(i)%array = arrays(array_index)
            call check_shape(bindings(i), arrays(array_index), row_count, error)
            if (error%status /= CLMLP_OK) return
        end do
    end subroutine assign_arrays

    !> An input of integers keeps its type, because C checks that converting it rounds no value.
    pure function get_element_type(binding, array, net_type) result(element_type)
        type(port_binding), intent(in) :: binding
        type(array_view), intent(in) :: array
        integer(c_int), intent(in) :: net_type
        integer(c_int) :: element_type

        element_type = merge(array%element_type, net_type, &
            binding%port%requires_exact_integers .and. .not. binding%is_output)
    end function get_element_type

    !> Returns what C accesses for the port, whose array must not be empty.
    subroutine bind_array(binding, net_type, typed_array, error)
        type(port_binding), intent(inout), target :: binding
        integer(c_int), intent(in) :: net_type
        type(c_typed_array), intent(out) :: typed_array
        type(c_error), intent(inout) :: error
        integer(c_int) :: element_type

        typed_array = c_typed_array(net_type, c_null_ptr)
        if (.not. binding%needs_array) return
        typed_array = get_typed_array(binding%array)
        element_type = get_element_type(binding, binding%array, net_type)
        binding%is_staged = typed_array%type /= element_type .or. &
            .not. c_associated(typed_array%data)
        if (.not. binding%is_staged) return
        call reserve_buffer(binding%staged_buffer, element_type, binding%array%extents, &
            binding%staged_array, error)
        if (error%status /= CLMLP_OK) return
        if (.not. binding%is_output) call copy_array(binding%array, binding%staged_array)
        typed_array = get_typed_array(binding%staged_array)
    end subroutine bind_array

    subroutine store_input(binding, array, net_type, error)
        type(port_binding), intent(inout), target :: binding
        type(array_view), intent(in) :: array
        integer(c_int), intent(in) :: net_type
        type(c_error), intent(inout) :: error
        integer(c_size_t) :: row_count

        binding%has_values = .false.
        row_count = -1
        call check_shape(binding, array, row_count, error)
        if (error%status /= CLMLP_OK) return
        call reserve_buffer(binding%owned_buffer, get_element_type(binding, array, net_type), &
            array%extents, binding%owned_array, error)
        binding%has_values = error%status == CLMLP_OK
        if (binding%has_values) call copy_array(array, binding%owned_array)
    end subroutine store_input

    !> Makes the next run write the output where read_output finds it.
    subroutine reserve_output(binding, row_count, net_type, error)
        type(port_binding), intent(inout), target :: binding
        integer(c_size_t), intent(in) :: row_count
        integer(c_int), intent(in) :: net_type
        type(c_error), intent(inout) :: error

        if (.not. binding%needs_array) return
        call reserve_buffer(binding%owned_buffer, net_type, [binding%port%width, row_count], &
            binding%owned_array, error)
        binding%array = binding%owned_array
    end subroutine reserve_output

    subroutine read_output(binding, array, error)
        type(port_binding), intent(in) :: binding
        type(array_view), intent(in) :: array
        type(c_error), intent(inout) :: error
        real(real64), pointer :: constant(:)
        type(array_view) :: source
        integer(c_size_t) :: row_count

        if (.not. binding%needs_array) then
            call c_f_pointer(binding%port%constant, constant, [binding%port%width])
            source = wrap_array(constant)
            row_count = -1
        else if (binding%has_values) then
            source = binding%owned_array
            row_count = source%extents(2)
        else
            call reject_port(binding, "has no values: call run() after set_input", error)
            return
        end if
        call check_shape(binding, array, row_count, error)
        if (error%status == CLMLP_OK) call copy_array(source, array)
    end subroutine read_output
end module clmlp_ports
